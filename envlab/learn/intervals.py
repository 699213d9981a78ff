"""95% intervals that treat the task, not the episode, as the unit of evidence."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

import numpy as np

from envlab.core.rate import Z, wilson

RESAMPLES = 4000


def resampled(values: Sequence[float]) -> tuple[float, float]:
    """Return the bootstrap interval of a mean, widened to Student's t for few tasks."""
    n, data = len(values), np.sort(values)
    student = Z + (Z**3 + Z) / (4 * (n - 1)) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * (n - 1) ** 2)
    tail = NormalDist().cdf(-student * sqrt(n / (n - 1)))
    means = np.random.default_rng(0).choice(data, (RESAMPLES, n)).mean(axis=1)
    low, high = np.quantile(means, [tail, 1 - tail])
    return float(low), float(high)


def clustered(rates: Sequence[float], episodes: int) -> tuple[float, float]:
    """Return Wilson's interval for the mean of the tasks' rates, at their effective size.

    The bootstrap would claim certainty of an arm that never wins.
    """
    tasks, mean, spread = len(rates), float(np.mean(rates)), float(np.var(rates))
    worth = min(episodes, tasks * mean * (1 - mean) / spread) if spread else tasks
    return wilson(mean * worth, worth)
