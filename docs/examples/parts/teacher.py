"""A teacher for toy24. It tries every way to combine the numbers that are left."""

import operator
from itertools import permutations

from envlab import Action, Game, Teacher

OPS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


class Arithmetic(Teacher):
    def plan(self, game: Game) -> list[Action] | None:
        state = game.state()
        if plan := search(state["current_numbers"]):
            return plan
        if plan := search(state["initial_numbers"]):
            return [Action("reset"), *plan]
        return None


def search(numbers: list[float]) -> list[Action] | None:
    if 24 in numbers:
        return [Action("stop")]
    plans = []
    for i, j in permutations(range(len(numbers)), 2):
        others = [number for n, number in enumerate(numbers) if n not in (i, j)]
        for op, function in OPS.items():
            if rest := search([*others, function(numbers[i], numbers[j])]):
                plans.append([Action("combine", {"i": i, "j": j, "op": op}), *rest])
    return min(plans, key=len, default=None)
