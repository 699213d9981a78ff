"""One idea at several strengths, easiest first, so that search can tune it."""

from envlab.harness.outline import outline
from envlab.harness.stack import Contract, Stack, Stage
from envlab.rigger.case import Case
from envlab.rigger.search import earlier, next_rung

RUNGS = 6


def prefixes(base: Stack, win: Stage) -> list[Stack]:
    lengths = range(len(win.actions) - 1, 0, -1)
    return [base.wrap(Stage(actions=win.actions[:n], origin=win.origin)) for n in lengths]


def open_prefixes(case: Case) -> list[list[Stack]]:
    """The ladders of those wins in which search still has a rung to try."""
    ladders = [prefixes(case.base, win) for win in case.wins]
    return [ladder for ladder in ladders if open_rung(case, ladder, 0) is not None]


def open_rung(case: Case, ladder: list[Stack], first: int) -> int | None:
    known = earlier([s.hash for s in ladder], {key: t.verdict for key, t in case.trials.items()})
    return next_rung(len(ladder), first, known)


def strengths(base: Stack, contract: Contract) -> tuple[list[Stack], int]:
    """The Contract over the range of its strength, and the rung that holds its own value."""
    params = outline(contract.source, contract.name).params
    for name, param in params.items():
        if param.harder and param.min is not None and param.max is not None:
            own = float(contract.params.get(name, param.default))
            spread = [param.min + (param.max - param.min) * n / (RUNGS - 1) for n in range(RUNGS)]
            spread.remove(min(spread, key=lambda value: abs(value - own)))
            digits = None if isinstance(param.default, int) else 2
            own = round(own, digits) if digits is None else own
            values = {own, *(min(param.max, max(param.min, round(v, digits))) for v in spread)}
            ordered = sorted(values, reverse=param.harder == "down")
            tuned = [
                contract.model_copy(update={"params": {**contract.params, name: v}})
                for v in ordered
            ]
            return [base.wrap(one) for one in tuned], ordered.index(own)
    return [base.wrap(contract)], 0
