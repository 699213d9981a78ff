"""Fetch: find a thing in one of a room's containers. The smallest game that needs a search."""

import random
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from envlab.core.environment import Replayed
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

ROOMS = ("attic", "cellar", "garage", "kitchen", "office", "shed")
CONTAINERS = ("bag", "box", "chest", "drawer")
THINGS = ("ball", "bell", "book", "coin", "cup", "hat", "key", "lamp", "map", "pen", "rope", "shoe")
SPLITS = {"train": 400, "valid": 100, "test": 100}
TEST_ERRANDS = 50  # of those that no training task has. The rest are for `valid`


class Errand(NamedTuple):
    """All that a task's goal and its solution depend on."""

    thing: str
    room: str
    container: str


def draw_errand(rng: random.Random) -> Errand:
    return Errand(rng.choice(THINGS), rng.choice(ROOMS), rng.choice(CONTAINERS))


@cache
def held_out_errands() -> dict[str, list[Errand]]:
    """Deal the errands that no training task has, so that no two splits share one."""
    trained = {draw_errand(random.Random(f"train-{n}")) for n in range(SPLITS["train"])}
    every = map(Errand._make, product(THINGS, ROOMS, CONTAINERS))
    unused = [errand for errand in every if errand not in trained]
    random.Random(0).shuffle(unused)
    return {"test": unused[:TEST_ERRANDS], "valid": unused[TEST_ERRANDS:]}


class Fetch(Replayed):
    about = About(
        "Fetch what you are asked for.",
        max_steps=10,
        deterministic=True,
        clean_reset=True,
        refusal="Nothing happens.",
    )

    def __init__(self, data: Path | None = None) -> None:
        pass

    def tasks(self) -> list[Task]:
        return [
            Task(f"{split}-{n}", split, held_out=split != "train")
            for split, count in SPLITS.items()
            for n in range(count)
        ]

    def tools(self) -> list[Tool]:
        return [
            Tool("do", "Type `go ROOM`, `open CONTAINER` or `take THING`.", (Parameter("text"),))
        ]

    def start(self, task: str, seed: int) -> Observation:
        rng = random.Random(task)
        split, _, number = task.partition("-")
        if split == "train":
            errand = draw_errand(rng)
        else:
            errands = held_out_errands()[split]
            errand = errands[int(number) % len(errands)]
        self.wanted, self.goal_room, self.hidden_in = errand
        others = [thing for thing in THINGS if thing != self.wanted]
        self.contents = {(room, c): rng.choice(others) for room in ROOMS for c in CONTAINERS}
        self.contents[self.goal_room, self.hidden_in] = self.wanted
        self.room = self.opened = self.held = ""
        return Observation(f"Fetch the {self.wanted} from the {self.goal_room}.")

    def act(self, action: Action) -> Transition:
        if action not in self.admissible():
            return Transition(Observation(self.about.refusal), refused=True)
        verb, name = action.kwargs["text"].split()
        if verb == "go":
            self.room, self.opened = name, ""
            return Transition(Observation("You are there."))
        if verb == "open":
            self.opened = name
            return Transition(Observation(f"You see a {self.contents[self.room, name]}."))
        self.held = name
        return Transition(Observation(f"You bring the {name}."), self.evaluate().score, True)

    def evaluate(self) -> Evaluation:
        return Evaluation(self.held == self.wanted, float(self.held == self.wanted))

    def get_env_state(self) -> State:
        seen = {"room": self.room, "opened": self.opened, "obs_text": self.current.text}
        return {**seen, "step_count": len(self.actions)}

    def admissible(self) -> list[Action]:
        commands = [f"go {room}" for room in ROOMS if room != self.room]
        if self.room:
            commands += [f"open {name}" for name in CONTAINERS if name != self.opened]
        if self.opened:
            commands.append(f"take {self.contents[self.room, self.opened]}")
        return _actions(commands)

    def solution(self) -> list[Action]:
        return _actions([f"go {self.goal_room}", f"open {self.hidden_in}", f"take {self.wanted}"])

    def solution_from_here(self) -> list[Action] | None:
        if self.held:
            return None
        if self.room != self.goal_room:
            return self.solution()
        return self.solution()[2 if self.opened == self.hidden_in else 1 :]


def _actions(commands: list[str]) -> list[Action]:
    return [Action("do", {"text": command}) for command in commands]
