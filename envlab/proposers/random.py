"""Designers that use no model, against which a model's worth can be measured."""

import random
from dataclasses import dataclass

from envlab.harness.library import library
from envlab.harness.outline import Param, outline
from envlab.harness.stack import Contract
from envlab.rigger.designers.request import DesignRequest
from envlab.rigger.designers.variants import open_prefixes, strengths
from envlab.rigger.hints import ANTIDOTES
from envlab.rigger.probes import verb
from envlab.store import Diagnosis
from envlab.store.candidates import Proposal


class Control:
    def diagnose(self, request: DesignRequest) -> Diagnosis:
        commonest = request.findings[0]
        antidote = ANTIDOTES[commonest.weakness] if request.objective.aimed else ""
        return Diagnosis(commonest.weakness, "", commonest.fact, commonest.cites[:3], antidote)


class Backplay(Control):
    """Proposes ever shorter prefixes of a win."""

    name = "backplay"

    def write(self, request: DesignRequest) -> Proposal | None:
        if not request.too_hard or not (found := open_prefixes(request)):
            return None
        return Proposal("prefix", found[0], 0, "Start near the end of a win, then further back.")


@dataclass
class Random(Control):
    """Proposes `contract`, or else one from the library, with random parameters."""

    contract: Contract | None = None
    name = "random"

    def write(self, request: DesignRequest) -> Proposal | None:
        rng = random.Random(request.seed)
        verbs = sorted({verb(action) for action in request.seen_actions})

        def draw(param: Param) -> float | str:
            if param.min is None or param.max is None:
                return rng.choice(verbs) if param.verb else param.default
            if isinstance(param.default, int):
                return rng.randint(int(param.min), int(param.max))
            return round(rng.uniform(param.min, param.max), 2)

        contract = self.contract or rng.choice(list(library().values()))
        params = {k: draw(p) for k, p in outline(contract, contract.name).params.items()}
        variants, own = strengths(request.base, contract.model_copy(update={"params": params}))
        first = 0 if request.too_hard else own  # if the mildest is too hard, all are
        why = "The recipe names it." if self.contract else "Drawn at random from the library."
        return Proposal("library", variants, first, why)
