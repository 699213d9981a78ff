"""Gymnasium's FrozenLake on random maps, told in words."""

from collections.abc import Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

from envlab.core.errors import InputError
from envlab.core.records import About, Action, Picture, State

from ..gym.adapter import TextGym
from ..gym.search import shortest_win

SIDES = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}
TILES = {"S": "ice", "F": "ice", "H": "hole", "G": "goal"}
DRAWN = {"ice": "·", "hole": "○", "goal": "G"}
FROZEN = 0.75
Lake = tuple[str, ...]  # its rows


@cache
def lakes(size: int) -> list[Lake]:
    """Return distinct maps. Training tasks have the even places, and held-out ones the odd."""
    return list(islice(_distinct_lakes(size), TextGym.train + TextGym.test))


@cache
def held_out_lakes(size: int) -> list[Lake]:
    """Return the held-out maps, with a new one for each that is crossed just as a training one.

    A policy sees only the tiles beside it, so it could win such a lake by heart.
    """
    dealt = lakes(size)
    trained = {_crossing(lake) for lake in dealt[::2]}
    further = islice(_distinct_lakes(size), len(dealt), None)
    spare = (lake for lake in further if _crossing(lake) not in trained)
    return [next(spare) if _crossing(lake) in trained else lake for lake in dealt[1::2]]


def _distinct_lakes(size: int) -> Iterator[Lake]:
    seen = set()
    for seed in count():
        lake = tuple(generate_random_map(size, FROZEN, seed))
        if lake not in seen:
            seen.add(lake)
            yield lake


def _crossing(lake: Lake) -> tuple[str, ...]:
    """Return all that is seen along a lake's known solution."""
    table = FrozenLakeEnv(desc=list(lake), is_slippery=False).P
    seen = []
    row = column = 0
    for action in shortest_win(table, 0, tuple(SIDES)) or []:
        seen.append(_view(lake, row, column))
        down, right = SIDES[action.kwargs["text"]]
        row += down
        column += right
    return tuple(seen)


def _view(lake: Lake, row: int, column: int) -> str:
    sides = (f"{name}: {_tile(lake, row + r, column + c)}" for name, (r, c) in SIDES.items())
    return f"Row {row}, column {column}. {', '.join(sides)}."


def _tile(lake: Lake, row: int, column: int) -> str:
    inside = 0 <= row < len(lake) and 0 <= column < len(lake)
    return TILES[lake[row][column]] if inside else "wall"


class FrozenLake(TextGym):
    names = tuple(SIDES)

    def __init__(self, data: Path | None = None, size: int = 4) -> None:
        if type(size) is not int or not 4 <= size <= 16:
            raise InputError(
                f"FrozenLake's size must be a whole number from 4 to 16, not {size!r}."
            )
        self.size = size
        self.about = About(
            "Walk over the ice to the goal, at the bottom right. Never step into a hole.",
            max_steps=4 * size,
            deterministic=True,
            clean_reset=True,
            markov=True,
        )

    def make(self, number: int) -> gymnasium.Env[Any, Any]:
        index, held_out = divmod(number, 2)
        self.lake = held_out_lakes(self.size)[index] if held_out else lakes(self.size)[number]
        self.game = FrozenLakeEnv(desc=list(self.lake), is_slippery=False)
        return self.game

    def describe(self) -> str:
        row, column = divmod(int(self.obs), self.size)
        if self.terminated:
            return "You reach the goal." if self.succeeded() else "You fall into a hole."
        return _view(self.lake, row, column)

    def succeeded(self) -> bool:
        return self.reward > 0

    def get_env_state(self) -> State:
        row, column = divmod(int(self.obs), self.size)
        return {**super().get_env_state(), "row": row, "column": column, "size": self.size}

    def solution(self) -> list[Action] | None:
        return shortest_win(self.game.P, 0, self.names)

    def solution_from_here(self) -> list[Action] | None:
        return shortest_win(self.game.P, int(self.obs), self.names)

    def picture(self) -> Picture:
        row, column = divmod(int(self.obs), self.size)
        wide, high = (4, 2) if self.size <= 6 else (2, 1)
        rows = [(" " * (wide - 1)).join(DRAWN[TILES[tile]] for tile in line) for line in self.lake]
        spaced = ("\n" * high).join(rows).split("\n")
        return Picture(tuple(spaced), high * row, wide * column, "· ice  ○ hole  G goal")
