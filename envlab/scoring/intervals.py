"""The 95% interval of every mean over tasks. The task, not the episode, is the unit of evidence.

Tasks that happen to be alike would claim a certainty that the next task can break. So the spread
is always taken with two made-up tasks added, one at each end of the scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, harmonic_mean, pvariance

from envlab.core.rate import Rate, Z, wilson


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float


def mean_success(tasks: Sequence[Rate]) -> Estimate | None:
    """Return the mean of the tasks' rates with Wilson's interval, or None without an episode."""
    played = [task for task in tasks if task.n]
    if not played:
        return None
    mean = fmean(task.wins / task.n for task in played)
    low, high = wilson(mean, _effective_episodes(played))
    return Estimate(mean, low, high)


def mean_difference(gaps: Sequence[float], widest: float) -> Estimate | None:
    """Return the mean of the tasks' differences, or None without a task.

    No difference can lie further from zero than `widest`. With one episode a task, this is Bonett
    and Price's interval for paired proportions, with Student's t in place of the normal quantile.
    """
    if not gaps:
        return None
    if len(gaps) == 1:
        return Estimate(gaps[0], -widest, widest)
    padded = [*gaps, -widest, widest]
    centre = fmean(padded)
    margin = _student(len(gaps) - 1) * sqrt(pvariance(padded) / len(padded))
    return Estimate(fmean(gaps), max(-widest, centre - margin), min(widest, centre + margin))


def _effective_episodes(tasks: Sequence[Rate]) -> float:
    """Return how many independent episodes the tasks are worth: from one each, to all of them."""
    if len(tasks) == 1:
        return tasks[0].n  # the figure is then of that task alone, as on its card
    padded = [*(task.wins / task.n for task in tasks), 0.0, 1.0]
    mean = fmean(padded)
    worth = mean * (1 - mean) / pvariance(padded)
    played = harmonic_mean([task.n for task in tasks])
    return len(tasks) * min(worth, played)


def _student(freedom: int) -> float:
    """Return the 97.5% quantile of Student's t, by the Cornish-Fisher series."""
    first = (Z**3 + Z) / 4
    second = (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96
    third = (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384
    return Z + first / freedom + second / freedom**2 + third / freedom**3
