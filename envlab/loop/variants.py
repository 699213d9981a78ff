"""One idea at several strengths, easiest first, so that search can tune it."""

from envlab.harness.outline import outline
from envlab.harness.stack import Contract, Stack, Stage
from envlab.rigger.designers.request import DesignRequest
from envlab.rigger.search import earlier, next_variant

STRENGTHS = 6


def prefixes(base: Stack, win: Stage) -> list[Stack]:
    """Return the base under each shorter beginning of a Stage, longest first."""
    lengths = range(len(win.actions) - 1, 0, -1)
    return [base.wrap(win.model_copy(update={"actions": win.actions[:n]})) for n in lengths]


def open_prefixes(request: DesignRequest) -> list[list[Stack]]:
    """Return each win's prefixes as Stages, longest first, if one is left to try."""
    each = [prefixes(request.base, win) for win in request.wins]
    return [variants for variants in each if untried(request, variants, 0) is not None]


def untried(request: DesignRequest, variants: list[Stack], first: int) -> int | None:
    """Return the index that a search from `first` would try next, if there is one."""
    known = earlier([stack.hash for stack in variants], request.tested)
    return next_variant(len(variants), first, known)


def strengths(base: Stack, contract: Contract) -> tuple[list[Stack], int]:
    """Return the Contract at each strength, and the index of the one that it has now."""
    params = outline(contract, contract.name).params
    for name, param in params.items():
        if param.harder and param.min is not None and param.max is not None:
            own = float(contract.params.get(name, param.default))
            spread = [
                param.min + (param.max - param.min) * n / (STRENGTHS - 1) for n in range(STRENGTHS)
            ]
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
