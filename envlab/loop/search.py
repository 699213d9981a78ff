"""Tunes a component's strength: which of its variants, listed easiest first, to try next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.store import Verdict

MAX_TRIALS = 4
DIRECTED = (Verdict.TOO_EASY, Verdict.TOO_HARD)


@dataclass(frozen=True)
class Tested:
    """A stack that an earlier candidate tried."""

    stack: Stack
    verdict: Verdict
    win: Episode | None  # its shortest
    antidote: str | None


def earlier(variants: Sequence[str], tested: Mapping[str, Tested]) -> dict[int, Verdict]:
    """Return earlier candidates' verdicts by index. One that gives no direction is a duplicate."""
    found = {}
    for index, key in enumerate(variants):
        if key in tested:
            verdict = tested[key].verdict
            found[index] = verdict if verdict in DIRECTED else Verdict.DUPLICATE
    return found


def next_variant(size: int, first: int, verdicts: dict[int, Verdict]) -> int | None:
    """Return the index to try: in doubling strides from `first`, then by bisection."""
    low = 0
    high = size - 1
    index = first
    stride = 1
    directions: set[Verdict] = set()
    while low <= high:
        verdict = verdicts.get(index)
        if verdict is None:
            return index
        if verdict is Verdict.DUPLICATE:
            left = [n for n in range(low, high + 1) if verdicts.get(n) is not Verdict.DUPLICATE]
            if not left:
                return None
            index = next((n for n in left if n > index), left[-1])
            continue
        if verdict is Verdict.TOO_EASY:
            low = index + 1
            index = min(index + stride, high)
        elif verdict is Verdict.TOO_HARD:
            high = index - 1
            index = max(index - stride, low)
        else:
            return None
        directions.add(verdict)
        if len(directions) == 2:  # the answer lies between two that were tried
            index = (low + high) // 2
        stride *= 2
    return None
