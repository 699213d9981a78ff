"""How much better each step of a group of episodes did than the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from envlab.harness.game import Episode

DISCOUNT = 0.95  # so that of two ways to win from a state, the shorter gains


@dataclass(frozen=True)
class Visit:
    """A step that was taken on some observation."""

    episode: int  # this and the next are indexes
    step: int
    discounted_return: float


def advantages(group: Sequence[Episode], by_step: bool) -> list[list[float]]:
    """Return one for each step of each episode: its episode's, within the group.

    With `by_step`, its own is added: that among the steps taken on the same observation.
    """
    rewards = [float(episode.outcome == "won") for episode in group]
    found = [
        [advantage] * len(episode.steps)
        for episode, advantage in zip(group, _standardised(rewards), strict=True)
    ]
    if by_step:
        for visits in _visits(group, rewards).values():
            own = _standardised([visit.discounted_return for visit in visits])
            for visit, advantage in zip(visits, own, strict=True):
                found[visit.episode][visit.step] += advantage
    return found


def _visits(group: Sequence[Episode], rewards: list[float]) -> dict[str, list[Visit]]:
    visits = defaultdict(list)
    for index, episode in enumerate(group):
        observation = episode.start.shown.text
        for n, step in enumerate(episode.steps):
            steps_after = len(episode.steps) - 1 - n
            visits[observation].append(Visit(index, n, rewards[index] * DISCOUNT**steps_after))
            observation = step.shown.text
    return visits


def _standardised(values: list[float]) -> list[float]:
    if len(set(values)) < 2:
        return [0.0] * len(values)
    mean = fmean(values)
    spread = stdev(values) + 1e-4
    return [(value - mean) / spread for value in values]
