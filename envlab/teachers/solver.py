"""The adapter's own solver."""

from envlab.core.records import Action
from envlab.harness.game import Game
from envlab.loop.teacher import Teacher


class Solver(Teacher):
    reads_solutions = True

    def plan(self, game: Game) -> list[Action] | None:
        return game.env.solution_from_here()
