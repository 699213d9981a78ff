"""Tunes a component's strength: which of its variants, listed easiest first, to try next."""

from collections.abc import Mapping, Sequence

from envlab.rigger.history import Tested
from envlab.store import Verdict

MAX_TRIALS = 4


def earlier(variants: Sequence[str], tested: Mapping[str, Tested]) -> dict[int, Verdict]:
    """Return earlier candidates' verdicts by index. One that gives no direction is a duplicate."""
    found = {n: tested[key].verdict for n, key in enumerate(variants) if key in tested}
    directed = (Verdict.TOO_EASY, Verdict.TOO_HARD)
    return {
        n: verdict if verdict in directed else Verdict.DUPLICATE for n, verdict in found.items()
    }


def next_variant(size: int, first: int, verdicts: dict[int, Verdict]) -> int | None:
    """Return the index to try: in doubling strides from `first`, then by bisection."""
    low, high, index, stride = 0, size - 1, first, 1
    turned: set[Verdict] = set()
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
            low, onward = index + 1, min(index + stride, high)
        elif verdict is Verdict.TOO_HARD:
            high, onward = index - 1, max(index - stride, low)
        else:
            return None
        turned.add(verdict)
        index, stride = (low + high) // 2 if len(turned) == 2 else onward, stride * 2
    return None
