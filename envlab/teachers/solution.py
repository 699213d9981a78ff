"""The end of the task's known solution."""

from envlab.core.records import Action
from envlab.harness.game import Game
from envlab.loop.probes import solution_of
from envlab.loop.teacher import Teacher
from envlab.loop.teaching import task_of
from envlab.teachers._suffixes import shortest_suffix


class KnownSolution(Teacher):
    reads_solutions = True

    def plan(self, game: Game) -> list[Action] | None:
        source = self.sampler.benchmarks
        solution = solution_of(task_of(game.leg), source)
        return shortest_suffix([solution], game, source) if solution else None
