"""Tunes a component's strength: which rung of a ladder, easiest first, to try next."""

MAX_TRIALS = 4


def next_rung(size: int, first: int, verdicts: dict[int, str]) -> int | None:
    """Strides away from `first`, doubling, until the target is bracketed; then bisects."""
    low, high, rung, stride = 0, size - 1, first, 1
    turned: set[str] = set()
    while low <= high:
        verdict = verdicts.get(rung)
        if verdict is None:
            return rung
        if verdict == "too_easy":
            low, onward = rung + 1, min(rung + stride, high)
        elif verdict == "too_hard":
            high, onward = rung - 1, max(rung - stride, low)
        else:
            return None
        turned.add(verdict)
        rung, stride = (low + high) // 2 if len(turned) == 2 else onward, stride * 2
    return None
