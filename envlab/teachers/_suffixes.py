"""A plan that is cut from a known win of the same task."""

from envlab.core.records import Action
from envlab.harness.game import Game, play
from envlab.harness.layer import Leg, Source
from envlab.loop.teaching import task_of, wins_after
from envlab.teachers._values import unseen


def shortest_suffix(wins: list[list[Action]], game: Game, source: Source) -> list[Action] | None:
    """Return the shortest end of one of these wins that also wins from the game's state.

    It keeps the steps that show what its later calls take as arguments.
    """
    leg = game.leg
    admissible = game.admissible()
    suffixes = [(win[start:], win) for win in wins for start in range(len(win))]
    for suffix, win in sorted(suffixes, key=lambda pair: len(pair[0])):
        if admissible and suffix[0] not in admissible:
            continue
        if not wins_after(leg, suffix, source):
            continue
        if admissible or suffix == win or not _guesses(leg, suffix, win, source):
            return suffix
    return None


def _guesses(leg: Leg, suffix: list[Action], win: list[Action], source: Source) -> bool:
    """Return whether a suffix uses a value that only the steps before it would have shown."""

    def unseen_in(actions: list[Action]) -> set[str]:
        episode = play(task_of(leg), actions, source, max_steps=len(actions))
        steps = [(step.sent, step.shown.text) for step in episode.steps]
        return unseen(steps, episode.start.shown.text)

    own = unseen_in([*leg.actions, *suffix]) - unseen_in(leg.actions)
    return bool(own and own - unseen_in(win))
