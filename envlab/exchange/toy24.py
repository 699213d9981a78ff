"""Upstream's toy24 puzzles and live saves, as a task of ours and the actions that lead there."""

import operator
from itertools import permutations
from typing import Annotated, Any

from pydantic import Field

from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.exchange.records import Loose
from envlab.harness.files import validate
from envlab.harness.stack import Stack

TARGET = 24
OPS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
Hand = tuple[float, ...]


class Puzzle(Loose):
    numbers: list[Annotated[int, Field(ge=1, le=13)]] = Field(min_length=4, max_length=4)


class Save(Loose):
    """A game in progress."""

    initial_numbers: list[int]
    current_numbers: Hand
    history: list[str] = Field([], max_length=1000)
    stopped: bool = False
    extras: dict[str, Any] = Field(default_factory=dict)

    def actions(self) -> list[Action]:
        """Return actions that lead to the save. Equal operands leave several to try."""
        if self.stopped:
            raise InputError("this game was saved after its end, so nothing is left to play.")
        dealt = tuple(map(float, self.initial_numbers))
        ways: dict[Hand, list[Action]] = {dealt: []}
        for entry in self.history:
            ways = {
                after: [*way, action]
                for hand, way in ways.items()
                for action, after in (
                    [(Action("reset"), dealt)] if entry == "reset" else _moves(hand, entry)
                )
            }
            if not ways:
                raise InputError(f"the saved history has no possible move {entry!r:.60}.")
        if self.current_numbers not in ways:
            raise InputError("the saved history does not lead to the saved current_numbers.")
        return ways[self.current_numbers]


def deal(numbers: Any, target: Any = TARGET) -> Stack:
    """Return the task with these numbers: sorted in its name, and in order by its seed."""
    if target != TARGET:
        raise InputError(f"envlab's toy24 has only the target {TARGET}, not {target!r:.20}.")
    dealt = tuple(validate(Puzzle, {"numbers": numbers}, "toy24").numbers)
    hand = sorted(dealt)
    seed = list(permutations(hand)).index(dealt)
    return Stack(benchmark="toy24", task=",".join(map(str, hand)), seed=seed)


def numbers_of(stack: Stack) -> tuple[int, ...]:
    """Return a task's numbers in the order that its seed gives them."""
    hand = validate(Puzzle, {"numbers": stack.task.split(",")}, "toy24").numbers
    orders = list(permutations(hand))
    return orders[stack.seed % len(orders)]


def _moves(hand: Hand, entry: str) -> list[tuple[Action, Hand]]:
    return [
        (
            Action("combine", {"i": i, "j": j, "op": op}),
            (*(n for k, n in enumerate(hand) if k not in (i, j)), apply(a, b)),
        )
        for (i, a), (j, b) in permutations(enumerate(hand), 2)
        for op, apply in OPS.items()
        if entry.startswith(f"{a} {op} {b} = ") and (b or op != "div")
    ]
