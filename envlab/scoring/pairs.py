"""Two policies' episodes, paired by task and seed."""

from collections.abc import Sequence
from dataclasses import dataclass

from envlab.core.groups import grouped
from envlab.store.arms import Played


@dataclass(frozen=True)
class EpisodePair:
    first: Played
    second: Played

    @property
    def failed(self) -> bool:
        """Whether an error on either side takes the pair out."""
        return "error" in (self.first.outcome, self.second.outcome)

    @property
    def lead(self) -> int:
        """1 if only the first was won, -1 if only the second, or else 0."""
        return (self.first.outcome == "won") - (self.second.outcome == "won")


def paired(first: Sequence[Played], second: Sequence[Played]) -> list[EpisodePair]:
    """Return a pair for each task and seed that both have played, with or without an error."""
    partners = {(episode.task, episode.seed): episode for episode in second}
    pairs = []
    for episode in first:
        partner = partners.get((episode.task, episode.seed))
        if partner is not None:
            pairs.append(EpisodePair(episode, partner))
    return pairs


def counted_by_task(pairs: Sequence[EpisodePair]) -> dict[str, list[EpisodePair]]:
    """Return each task's pairs that have no error."""
    return grouped((pair for pair in pairs if not pair.failed), lambda pair: pair.first.task)
