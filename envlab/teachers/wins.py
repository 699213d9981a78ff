"""The end of one of the arm's own wins."""

from envlab import store
from envlab.core.records import Action
from envlab.harness.game import Game
from envlab.loop.teacher import Teacher
from envlab.teachers._suffixes import shortest_suffix

TRIED = 3  # of a task's shortest wins


class OwnWins(Teacher):
    def plan(self, game: Game) -> list[Action] | None:
        wins = store.episodes.own_wins(self.sampler.db, game.leg, self.control, TRIED)
        return shortest_suffix(wins, game, self.sampler.benchmarks)
