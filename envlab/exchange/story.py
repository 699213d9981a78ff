"""What the report tells of an approved card: its weakness, its change, and two episodes."""

from dataclasses import dataclass

from envlab import store
from envlab.core.groups import grouped
from envlab.store import Card, EpisodeSummary, Reader
from envlab.store.browsing import EpisodeOutline
from envlab.views import card_episodes, formatting, queue

TOLD = 20  # cards, in full. A table lists the rest


@dataclass(frozen=True)
class Shown:
    label: str  # says whose episode it is
    episode: EpisodeOutline
    first: str  # observation
    cited: int  # the step that shows the weakness, or 0


@dataclass(frozen=True)
class Story:
    title: str
    facts: dict[str, str]
    caption: str
    episodes: list[Shown]


def stories(read: Reader) -> list[Story]:
    """Return approved cards, the largest first. A weakness is told once, in its first round."""
    cards = queue.arranged(read(store.candidates.for_review), "state:approved", queue.Order.TASK)
    first_of_each = grouped(
        sorted(cards, key=lambda own: own.round), lambda own: own.card or own.id
    )
    chosen = sorted((own[0] for own in first_of_each.values()), key=lambda own: -own.candidates)
    return [
        _story(read, read(store.cards.get, candidate.id), queue.title(candidate))
        for candidate in chosen[:TOLD]
    ]


def cited(read: Reader, label: str, episode: int, step: int = 0) -> Shown:
    """Return an episode that a table names."""
    first = read(store.episodes.first_observation, episode)
    outline = read(store.browsing.outline, episode)
    return Shown(label, outline, formatting.abridged(first, 300), step)


def _story(read: Reader, card: Card, title: str) -> Story:
    cites = dict(card.diagnosis.cites if card.diagnosis else ())

    def shown(label: str, episode: EpisodeSummary, first: str) -> Shown:
        return Shown(
            label=label,
            episode=read(store.browsing.outline, episode.id),
            first=formatting.abridged(first, 300),
            cited=cites.get(episode.id, 0),
        )

    episodes = []
    won_before = False
    if baseline := _without_errors(card.baseline):
        before = max(baseline, key=lambda episode: episode.id in cites)
        won_before = before.outcome == "won"
        episodes.append(shown("Before", before, card.opening))

    caption = "One episode before"
    if played := _without_errors(card_episodes.by_policy(card)):
        after = max(played, key=lambda episode: (episode.outcome == "won") != won_before)
        episodes.append(shown("After", after, card.start))
        caption = "One episode before and one after, chosen to differ. The counts are the evidence"
    elif taught := card_episodes.by_teacher(card):
        episodes.append(shown("The teacher", taught[0], card.start))
        caption = "The policy's mistake, and how the teacher goes on from it"
    return Story(title=title, facts=_facts(card), caption=caption, episodes=episodes)


def _facts(card: Card) -> dict[str, str]:
    facts = formatting.mistake(card)
    if card.diagnosis:
        facts["Weakness"] = f"{formatting.spaced(card.diagnosis.weakness)}. {card.diagnosis.fact}"
    if card.stages:
        return facts | formatting.stage_counts(card.stages)
    facts["Change"] = " ".join(map(formatting.effect, card.body.components))
    facts |= formatting.situation(card)
    facts["Won"] = f"Before: {formatting.won_before(card)}. After: {formatting.won_after(card)}."
    return facts | formatting.causes(card)


def _without_errors(episodes: list[EpisodeSummary]) -> list[EpisodeSummary]:
    return [episode for episode in episodes if episode.outcome != "error"]
