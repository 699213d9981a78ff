"""Proves by replay that a stack can be won from what it shows, within the step limit."""

from collections.abc import Iterable

from envlab.core.records import Action
from envlab.harness.detours import way_to
from envlab.harness.game import Episode, Game, run, sound
from envlab.harness.stack import Stack
from envlab.harness.values import values_of
from envlab.stress.reference import Reference


def proof(
    stack: Stack,
    seed: int,
    ways: Iterable[list[Action]],
    reference: Reference,
    max_steps: int | None,
) -> Episode | None:
    """Return a win along one of these ways. Raise the fault of a component that fails."""
    for way in ways:
        episode = _followed(stack, seed, way, reference, max_steps)
        if episode.outcome == "won" and _uses_what_was_shown(episode, reference):
            return episode
    return None


def _followed(
    stack: Stack, seed: int, way: list[Action], reference: Reference, max_steps: int | None
) -> Episode:
    left = list(way)

    def act(game: Game) -> Action | None:
        for step in game.episode.steps[-1:]:
            if step.refused:
                return None
            if step.ran == left[0]:
                left.pop(0)
        if not left:
            return None
        action = way_to(left[0], game, reference.source)
        offered = game.admissible()
        return None if offered and action not in offered else action

    return sound(run(Episode(stack, seed), reference.source, act, max_steps=max_steps))


def _uses_what_was_shown(episode: Episode, reference: Reference) -> bool:
    """Return whether each value that the bare task had to reveal is shown before it is used."""
    hidden = {reveal.value for reveal in reference.reveals}
    shown = episode.start.shown.text
    for step in episode.steps:
        if any(value in hidden and value not in shown for value in values_of(step.sent)):
            return False
        shown += f"\n{step.shown.text}"
    return True
