"""A success rate, which is never shown without its count and interval."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt

Z = 1.959964  # 95%
MOST_DECIMALS = 4


@dataclass(frozen=True)
class Rate:
    """Wins among independent trials, such as the episodes of one stack."""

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
        if not self.n:
            return 0.0, 1.0
        return wilson(self.wins / self.n, self.n)

    def __str__(self) -> str:
        if not self.n:
            return "no rollouts"
        return f"{self.wins}/{self.n} = {percentage(self.wins / self.n, *self.interval)}"


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Return Wilson's 95% interval, which has a width even if no trial or every trial is won."""
    total = trials + Z**2
    centre = (share * trials + Z**2 / 2) / total
    margin = Z * sqrt(trials * share * (1 - share) + Z**2 / 4) / total
    low = 0.0 if share == 0 else centre - margin  # rounding would miss the ends
    high = 1.0 if share == 1 else centre + margin
    return low, high


def percentage(share: float, low: float, high: float) -> str:
    """Return a share with its interval, as in `40% (12–77%)`."""
    decimals = decimals_apart(100 * low, 100 * high, least=0)
    return f"{share:.{decimals}%} ({100 * low:.{decimals}f}–{high:.{decimals}%})"


def decimals_apart(low: float, high: float, least: int) -> int:
    """Return how many decimals it takes to show that an interval has a width."""
    decimals = least
    while decimals < MOST_DECIMALS and round(low, decimals) == round(high, decimals):
        decimals += 1
    return decimals
