"""One idea at several strengths, easiest first, so that search can tune it."""

from typing import NamedTuple

from envlab.harness.outline import Param, outline
from envlab.harness.stack import Contract, Stack, Stage

STRENGTHS = 6


class Variants(NamedTuple):
    stacks: list[Stack]  # easiest first
    first: int  # the index of the one to try first


def prefixes(base: Stack, win: Stage) -> list[Stack]:
    """Return the base under each shorter beginning of a Stage, longest first."""
    lengths = range(len(win.actions) - 1, 0, -1)
    return [base.wrap(win.model_copy(update={"actions": win.actions[:n]})) for n in lengths]


def strengths(base: Stack, contract: Contract) -> Variants:
    """Return the Contract at each strength, to be tried first at the one that it has now."""
    for name, param in outline(contract, contract.name).params.items():
        if param.harder and param.min is not None and param.max is not None:
            own = float(contract.params.get(name, param.default))
            if isinstance(param.default, int):
                own = round(own)
            values = sorted({own, *_other_values(param, own)}, reverse=param.harder == "down")
            tuned = [
                contract.model_copy(update={"params": {**contract.params, name: value}})
                for value in values
            ]
            return Variants([base.wrap(variant) for variant in tuned], values.index(own))
    return Variants([base.wrap(contract)], 0)


def _other_values(param: Param, own: float) -> list[float]:
    """Return values that are spread over a parameter's range, but for the one next to `own`."""
    assert param.min is not None and param.max is not None
    spread = [param.min + (param.max - param.min) * n / (STRENGTHS - 1) for n in range(STRENGTHS)]
    spread.remove(min(spread, key=lambda value: abs(value - own)))
    digits = None if isinstance(param.default, int) else 2
    return [min(param.max, max(param.min, round(value, digits))) for value in spread]
