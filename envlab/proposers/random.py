"""Proposes a Contract with random parameters, against which a model's worth can be measured."""

import random
from pathlib import Path

from pydantic import Field

from envlab.harness.files import Strict
from envlab.harness.library import library, read_contract
from envlab.harness.outline import Param, outline
from envlab.loop.probes import verb
from envlab.loop.proposer import Proposer
from envlab.loop.task_run import Evidence, TaskRun
from envlab.loop.variants import strengths
from envlab.proposers._request import seen_actions
from envlab.store.candidates import Proposal


class RandomSettings(Strict):
    contract: str | None = Field(None, pattern=r"\.py$")
    """A Contract's `.py` file, which `random` proposes in place of the library's."""


class RandomContract(Proposer):
    table = "designer"
    Settings = RandomSettings
    settings: RandomSettings

    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        rng = random.Random(task.seed)
        if self.settings.contract and not task.iteration.control:
            contract = read_contract(Path(self.settings.contract))
            rationale = "The recipe names it."
        else:
            contract = rng.choice(list(library().values()))
            rationale = "Drawn at random from the library."
        verbs = sorted({verb(action) for action in seen_actions(task, task.wins())})
        declared = outline(contract, contract.name).params
        params = {name: _draw(param, verbs, rng) for name, param in declared.items()}
        variants, own = strengths(task.base, contract.model_copy(update={"params": params}))
        first = 0 if evidence.too_hard else own  # if the mildest is too hard, all are
        return Proposal(variants, rationale, first=first, way="library")

    def files(self) -> list[Path]:
        return [Path(self.settings.contract)] if self.settings.contract else []

    def require(self) -> None:
        for file in self.files():
            read_contract(file)


def _draw(param: Param, verbs: list[str], rng: random.Random) -> float | str:
    if param.min is None or param.max is None:
        return rng.choice(verbs) if param.verb else param.default
    if isinstance(param.default, int):
        return rng.randint(int(param.min), int(param.max))
    return round(rng.uniform(param.min, param.max), 2)
