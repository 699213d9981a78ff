"""Designers that use no model, against which a model's worth can be measured."""

import random

from envlab.harness.library import library
from envlab.harness.outline import Param, outline
from envlab.rigger import ladders
from envlab.rigger.case import Case, Diagnosis, Proposal
from envlab.rigger.probes import verb


class Control:
    def diagnose(self, case: Case) -> Diagnosis:
        commonest = case.findings[0]
        return Diagnosis(commonest.weakness, "", commonest.fact, commonest.cites[:3])


class Backplay(Control):
    """A shorter and shorter prefix of a win."""

    name = "backplay"

    def write(self, case: Case) -> Proposal | None:
        if case.verdict != "too_hard" or not (found := ladders.open_prefixes(case)):
            return None
        return Proposal("prefix", found[0], 0, "Start near the end of a win, then further back.")


class Random(Control):
    """A library Contract with random parameters."""

    name = "random"

    def write(self, case: Case) -> Proposal | None:
        rng = random.Random(case.seed)
        verbs = sorted({verb(action) for action in case.seen_actions})

        def draw(param: Param) -> float | str:
            if param.min is None or param.max is None:
                return rng.choice(verbs) if param.verb else param.default
            if isinstance(param.default, int):
                return rng.randint(int(param.min), int(param.max))
            return round(rng.uniform(param.min, param.max), 2)

        contract = rng.choice(list(library().values()))
        params = {k: draw(p) for k, p in outline(contract.source, contract.name).params.items()}
        ladder, own = ladders.strengths(case.base, contract.model_copy(update={"params": params}))
        first = 0 if case.verdict == "too_hard" else own  # if the mildest is too hard, all are
        return Proposal("library", ladder, first, "Drawn at random from the library.")
