"""How much better each step of a group of episodes did than the others."""

from collections.abc import Sequence
from statistics import fmean, stdev

from envlab.core.groups import grouped
from envlab.harness.game import Episode

DISCOUNT = 0.95  # so that of two ways to win from a state, the shorter gains


def advantages(group: Sequence[Episode], by_step: bool) -> list[list[float]]:
    """Return one for each step of each episode: its episode's, within the group.

    With `by_step`, its own is added: that among the steps taken on the same observation.
    """
    rewards = [float(episode.outcome == "won") for episode in group]
    found = [[a] * len(e.steps) for e, a in zip(group, _standardised(rewards), strict=True)]
    steps = [(e, n) for e, episode in enumerate(group) for n in range(len(episode.steps))]
    for alike in grouped(steps, lambda at: _seen(group[at[0]], at[1])).values() if by_step else ():
        returns = [rewards[e] * DISCOUNT ** (len(group[e].steps) - 1 - n) for e, n in alike]
        for (e, n), advantage in zip(alike, _standardised(returns), strict=True):
            found[e][n] += advantage
    return found


def _seen(episode: Episode, steps: int) -> str:
    return (episode.steps[steps - 1] if steps else episode.start).shown.text


def _standardised(values: list[float]) -> list[float]:
    if len(set(values)) < 2:
        return [0.0] * len(values)
    mean, spread = fmean(values), stdev(values) + 1e-4
    return [(value - mean) / spread for value in values]
