"""Make 24 from four numbers, with the tools and rule of upstream EnvHarness's toy24."""

import operator
import re
import zlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from itertools import combinations_with_replacement, permutations

from envlab.core.environment import Replayed
from envlab.core.errors import InputError
from envlab.core.records import (
    About,
    Action,
    Evaluation,
    Observation,
    Parameter,
    State,
    Task,
    Tool,
    Transition,
)

TARGET = 24
Hand = tuple[Fraction, ...]
OPS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


def moves(hand: Hand) -> Iterator[tuple[int, int, str]]:
    for i, j in permutations(range(len(hand)), 2):
        yield from ((i, j, op) for op in OPS if op != "div" or hand[j])


def combine(hand: Hand, i: int, j: int, op: str) -> Hand:
    return (*(n for k, n in enumerate(hand) if k not in (i, j)), OPS[op](hand[i], hand[j]))


def solve(hand: Hand) -> list[Action] | None:
    """Return a win, with every number if possible, since stricter rules still allow that."""
    for spare in range(len(hand)):
        if _reaches(_key(hand), spare):
            actions = []
            while not (TARGET in hand and len(hand) <= spare + 1):
                i, j, op = next(m for m in moves(hand) if _reaches(_key(combine(hand, *m)), spare))
                actions.append(Action("combine", {"i": i, "j": j, "op": op}))
                hand = combine(hand, i, j, op)
            return [*actions, Action("stop")]
    return None


def _key(hand: Hand) -> tuple[float, ...]:
    return tuple(sorted(map(float, hand)))


@cache
def _reaches(hand: tuple[float, ...], spare: int) -> bool:
    """Return whether the target can be made with at most `spare` other numbers left."""
    if len(hand) <= spare + 1 and any(abs(n - TARGET) < 1e-9 for n in hand):
        return True
    for i, j in permutations(range(len(hand)), 2):
        a, b = hand[i], hand[j]
        rest = [n for k, n in enumerate(hand) if k not in (i, j)]
        results = [a - b, *([a + b, a * b] if i < j else []), *([a / b] if abs(b) > 1e-9 else [])]
        if any(_reaches(tuple(sorted([*rest, n])), spare) for n in results):
            return True
    return False


@cache
def hands() -> list[str]:
    dealt = combinations_with_replacement(range(1, 14), 4)
    return [",".join(map(str, hand)) for hand in dealt if _reaches(tuple(map(float, hand)), 3)]


class Toy24(Replayed):
    about = About(
        f"Combine the numbers until one of them is {TARGET}, then stop. Positions count from 0.",
        max_steps=10,
        deterministic=True,
        clean_reset=True,
        markov=True,
    )

    def tasks(self) -> list[Task]:
        held = {hand: zlib.crc32(hand.encode()) % 5 == 4 for hand in hands()}
        return [Task(hand, "test" if out else "train", out) for hand, out in held.items()]

    def tools(self) -> list[Tool]:
        operands = (Parameter("i", "integer"), Parameter("j", "integer"))
        return [
            Tool(
                "combine",
                "Remove the numbers at i and j, and append the result of op on them.",
                (*operands, Parameter("op", choices=tuple(OPS))),
            ),
            Tool("reset", "Go back to the first numbers."),
            Tool("stop", "End the game. It is won if any number is the target."),
        ]

    def start(self, task: str, seed: int) -> Observation:
        if not re.fullmatch(r"\d+(,\d+){3}", task):
            raise InputError(f"toy24 has no task {task!r}. A task is four numbers: 1,2,3,4.")
        orders = list(permutations(map(Fraction, task.split(","))))
        self.dealt = self.hand = orders[seed % len(orders)]
        self.history: list[str] = []
        self.stopped = False
        return self._look()

    def act(self, action: Action) -> Transition:
        if action.name == "stop":
            self.stopped = True
            return Transition(self._look(), self.evaluate().score, terminated=True)
        if action.name == "reset":
            self.hand, self.history = self.dealt, []
            return Transition(self._look())
        i, j, op = (action.kwargs[name] for name in ("i", "j", "op"))
        if (i, j, op) not in moves(self.hand):
            note = "i and j must be two different positions, and nothing divides by 0"
            return Transition(self._look(f". error: {note}"), refused=True)
        before, self.hand = self.hand, combine(self.hand, i, j, op)
        self.history.append(f"{float(before[i])} {op} {float(before[j])} = {float(self.hand[-1])}")
        return Transition(self._look())

    def evaluate(self) -> Evaluation:
        success = self.stopped and TARGET in self.hand
        return Evaluation(success, float(success))

    def get_env_state(self) -> State:
        return {
            "target": TARGET,
            "initial_numbers": [int(n) for n in self.dealt],
            "current_numbers": [float(n) for n in self.hand],
            "history": list(self.history),
            "stopped": self.stopped,
            "success": self.evaluate().success,
            "step_count": len(self.actions),
        }

    def admissible(self) -> list[Action]:
        combined = [Action("combine", {"i": i, "j": j, "op": op}) for i, j, op in moves(self.hand)]
        return [*combined, Action("reset"), Action("stop")]

    def solution(self) -> list[Action] | None:
        return solve(self.dealt)

    def _look(self, note: str = "") -> Observation:
        numbers = ", ".join(f"{float(n):g}" for n in self.hand)
        recent = f". recent: {' | '.join(self.history)}" if self.history else ""
        data = {"numbers": [float(n) for n in self.hand], "target": TARGET}
        data |= {"history": list(self.history), "step_count": len(self.actions)}
        return Observation(f"target={TARGET}, numbers=[{numbers}]{recent}{note}", data)
