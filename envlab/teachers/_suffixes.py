"""A plan that is cut from a known win of the same task."""

from envlab.core.records import Action
from envlab.harness.game import Game
from envlab.harness.layer import Source
from envlab.loop.teaching import wins_after


def shortest_suffix(wins: list[list[Action]], game: Game, source: Source) -> list[Action] | None:
    """Return the shortest end of one of these wins that also wins from the game's state."""
    suffixes = [win[start:] for win in wins for start in range(len(win))]
    admissible = game.admissible()
    for suffix in sorted(suffixes, key=len):
        can_begin = not admissible or suffix[0] in admissible
        if can_begin and wins_after(game.leg, suffix, source):
            return suffix
    return None
