"""Who played each episode of a card's candidate. Only the policy's own are its "After"."""

from collections.abc import Sequence

from envlab.store import Card, EpisodeSummary, Purpose


def by_policy(card: Card) -> list[EpisodeSummary]:
    """Return those that the policy played without help, which the candidate's rate is of."""
    unaided = (Purpose.VALIDATION, Purpose.PLACEBO)
    return [episode for episode in card.episodes if episode.purpose in unaided]


def with_antidote(card: Card) -> list[EpisodeSummary]:
    """Return those that the policy played with a line of advice."""
    return [episode for episode in card.episodes if episode.purpose is Purpose.ANTIDOTE]


def by_teacher(card: Card) -> list[EpisodeSummary]:
    """Return those in which a teacher showed how to win."""
    return [episode for episode in card.episodes if episode.purpose is Purpose.TRAINING]


def errors(episodes: Sequence[EpisodeSummary]) -> int:
    """Count those that ended in an error."""
    return sum(episode.outcome == "error" for episode in episodes)
