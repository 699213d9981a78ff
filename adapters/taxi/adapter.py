"""Gymnasium's Taxi, told in words."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.toy_text.taxi import TaxiEnv

from envlab.core.records import About, Action, Observation, Picture, State, Transition

from ..gym.adapter import TextGym
from ..gym.search import shortest_win

ABOARD = 4


class Taxi(TextGym):
    names = ("south", "north", "east", "west", "pickup", "dropoff")
    train, test = 150, 150
    about = About(
        "Drive the taxi to the passenger, pick them up, drive to their stop and drop them off.",
        max_steps=30,
        deterministic=True,
        clean_reset=True,
        markov=True,
    )

    def __init__(self, data: Path | None = None) -> None:
        self.game: Any = TaxiEnv()
        self.starts = [int(state) for state in self.game.initial_state_distrib.nonzero()[0]]
        random.Random(0).shuffle(self.starts)

    def make(self, number: int) -> gymnasium.Env[Any, Any]:
        self.first = self.starts[number]  # each of the 300 starts is one task
        self.game.initial_state_distrib[:] = 0
        self.game.initial_state_distrib[self.first] = 1
        env: gymnasium.Env[Any, Any] = self.game
        return env

    def act(self, action: Action) -> Transition:
        before = self.obs
        transition = super().act(action)
        if self.obs != before:
            return transition
        said = Observation(f"Nothing happens. {transition.observation.text}")
        return replace(transition, observation=said, refused=True)

    def describe(self) -> str:
        if self.terminated:
            return "The passenger has arrived."
        row, column, passenger, stop = self.game.decode(self.obs)
        aboard = passenger == ABOARD
        to_row, to_column = self.game.locs[stop if aboard else passenger]
        legs = [(to_row - row, "south", "north"), (to_column - column, "east", "west")]
        way = " and ".join(f"{abs(n)} {on if n > 0 else back}" for n, on, back in legs if n)
        walls = [name for n, name in enumerate(self.names[:4]) if not self.info["action_mask"][n]]
        target = "The passenger is aboard. Their stop" if aboard else "The passenger"
        return f"{target} is {way or 'here'}. Walls: {', '.join(walls) or 'none'}."

    def succeeded(self) -> bool:
        return self.terminated and self.reward > 0

    def get_env_state(self) -> State:
        row, column, passenger, _ = map(int, self.game.decode(self.obs))
        aboard = passenger == ABOARD
        return {**super().get_env_state(), "row": row, "column": column, "aboard": aboard}

    def solution(self) -> list[Action] | None:
        return shortest_win(self.game.P, self.first, self.names)

    def solution_from_here(self) -> list[Action] | None:
        return shortest_win(self.game.P, int(self.obs), self.names)

    def picture(self) -> Picture:
        row, column, _, stop = map(int, self.game.decode(self.obs))
        _, _, pickup, _ = self.game.decode(self.first)
        cells = [[" " if c.isalpha() else c.decode() for c in line] for line in self.game.desc]
        for place, letter in ((pickup, "P"), (stop, "D")):
            at_row, at_column = self.game.locs[place]
            cells[1 + at_row][1 + 2 * at_column] = letter
        legend = "P passenger  D their stop  | wall"
        return Picture(tuple(map("".join, cells)), 1 + row, 1 + 2 * column, legend)
