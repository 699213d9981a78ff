"""How much of a long piece of work is done and left, and how long the rest should take."""

import time
from collections import deque

RECENT = 30  # counts that set the pace, so that work which was only read back soon drops out


class Stopwatch:
    """Times the items of one piece of work."""

    def __init__(self) -> None:
        self._counts: deque[tuple[int, float]] = deque(maxlen=RECENT)

    def note(self, done: int) -> None:
        """Record how many items are done now. A lower count begins the work anew."""
        if self._counts and done < self._counts[-1][0]:
            self._counts.clear()
        if not self._counts or done > self._counts[-1][0]:
            self._counts.append((done, time.monotonic()))

    @property
    def seconds_each(self) -> float | None:
        if len(self._counts) < 2:
            return None
        (first, began) = self._counts[0]
        (last, ended) = self._counts[-1]
        return (ended - began) / (last - first)


def remaining(left: int, seconds_each: float | None) -> str:
    """Say how many items are left, and how long they should take if that is known."""
    known = left and seconds_each is not None
    return f"{left} left" + (f", about {duration(left * (seconds_each or 0))}" if known else "")


def duration(seconds: float) -> str:
    """Return a time in seconds, minutes or hours."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
