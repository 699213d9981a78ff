"""What a kind of condition is, and how one is laid over a task."""

import random
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import ClassVar

from envlab.core.records import Action
from envlab.harness.stack import Component, Contract
from envlab.stress.reference import Reference

LONGEST = 200  # characters of a Contract's parameter


@dataclass(frozen=True)
class Spot:
    """Where and how hard a kind strikes. It means the same on every task."""

    place: str = ""  # a verb
    strength: int = 1


@dataclass(frozen=True)
class Laid:
    components: tuple[Component, ...]
    # The ways that may win after its Stage. With none, the reference's own path is tried.
    ways: tuple[list[Action], ...] = ()


class ConditionKind:
    name: str
    summary: ClassVar[str]
    advice: ClassVar[str] = ""  # one line that would help a policy which can follow advice
    wordings: ClassVar[tuple[str, ...]] = ("",)
    held_out_wordings: ClassVar[tuple[str, ...]] = ("",)  # never shown on a training task
    is_stage: bool = False  # in a pair, it goes inside the other
    explores: ClassVar[bool] = False  # whether laying it tries actions that no policy has sent

    def spots(self, reference: Reference) -> list[Spot]:
        """Return where it may strike on a task."""
        raise NotImplementedError

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        """Return its components for a task, or None if it does not fit there after all."""
        raise NotImplementedError

    def describe(self, spot: Spot) -> str:
        """Name it at a spot."""
        details = [spot.place] if spot.place else []
        if spot.strength > 1:
            details.append(f"strength {spot.strength}")
        return f"{self.name} ({', '.join(details)})" if details else self.name

    def contract(self, file: str, **params: int | str) -> Laid | None:
        """Return one of the conditions' Contracts, unless a text is too long for it."""
        if any(len(str(value)) > LONGEST for value in params.values()):
            return None
        return Laid((Contract(name=self.name, source=_source(file), params={**params}),))


@cache
def _source(name: str) -> str:
    return files("envlab.components").joinpath("conditions", f"{name}.py").read_text("utf-8")
