"""Tunes a component's strength: which rung of a ladder, easiest first, to try next."""

from collections.abc import Mapping, Sequence

MAX_TRIALS = 4
SPENT = "spent"  # tried by an earlier candidate, with a verdict that points neither way


def earlier(ladder: Sequence[str], verdicts: Mapping[str, str]) -> dict[int, str]:
    """What earlier candidates found about a ladder's rungs. Both name stacks by their hash."""
    found = {rung: verdicts[key] for rung, key in enumerate(ladder) if key in verdicts}
    return {rung: v if v in ("too_easy", "too_hard") else SPENT for rung, v in found.items()}


def next_rung(size: int, first: int, verdicts: dict[int, str]) -> int | None:
    """Strides away from `first`, doubling, until the target is bracketed; then bisects."""
    low, high, rung, stride = 0, size - 1, first, 1
    turned: set[str] = set()
    while low <= high:
        verdict = verdicts.get(rung)
        if verdict is None:
            return rung
        if verdict == SPENT:
            left = [n for n in range(low, high + 1) if verdicts.get(n) != SPENT]
            if not left:
                return None
            rung = next((n for n in left if n > rung), left[-1])
            continue
        if verdict == "too_easy":
            low, onward = rung + 1, min(rung + stride, high)
        elif verdict == "too_hard":
            high, onward = rung - 1, max(rung - stride, low)
        else:
            return None
        turned.add(verdict)
        rung, stride = (low + high) // 2 if len(turned) == 2 else onward, stride * 2
    return None
