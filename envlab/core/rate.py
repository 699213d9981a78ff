"""A success rate, which is never shown without its count and interval."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt

Z = 1.959964  # 95%


@dataclass(frozen=True)
class Rate:
    wins: int
    n: int

    @staticmethod
    def of(outcomes: Iterable[str]) -> "Rate":
        """Return the rate of these outcomes. Errors are left out."""
        counted = [outcome for outcome in outcomes if outcome != "error"]
        return Rate(counted.count("won"), len(counted))

    @staticmethod
    def pooled(rates: Iterable["Rate"]) -> "Rate":
        """Return the rate of all their episodes together."""
        listed = list(rates)
        return Rate(sum(rate.wins for rate in listed), sum(rate.n for rate in listed))

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.wins, self.n)

    def __str__(self) -> str:
        if not self.n:
            return "no rollouts"
        low, high = self.interval
        return f"{self.wins}/{self.n} = {self.wins / self.n:.0%} ({low * 100:.0f}–{high:.0%})"


def wilson(wins: float, n: float) -> tuple[float, float]:
    """Return Wilson's 95% interval, which has a width even at 0 and at n wins."""
    if not n:
        return 0.0, 1.0
    centre, total = wins + Z**2 / 2, n + Z**2
    spread = Z * sqrt(wins * (n - wins) / n + Z**2 / 4)
    return max(0.0, (centre - spread) / total), min(1.0, (centre + spread) / total)
