"""A condition: one or two kinds, each at a spot, and a task under it."""

import random
from contextlib import suppress
from dataclasses import dataclass

from envlab.core.errors import ComponentError
from envlab.core.records import Action
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.stress.kind import ConditionKind, Spot
from envlab.stress.proof import proof
from envlab.stress.reference import Reference


@dataclass(frozen=True)
class Stressed:
    """A task under a condition."""

    stack: Stack
    proof: Episode | None  # a win that rests on what is shown, if one was found


@dataclass(frozen=True)
class StressCondition:
    parts: tuple[tuple[ConditionKind, Spot], ...] = ()  # with none, it is the bare task

    @property
    def name(self) -> str:
        return " + ".join(kind.describe(spot) for kind, spot in self.parts) or "bare"

    @property
    def kind(self) -> str:
        return " + ".join(kind.name for kind, _ in self.parts) or "bare"

    @property
    def advice(self) -> str:
        return " ".join(filter(None, (kind.advice for kind, _ in self.parts)))

    @property
    def strength(self) -> int:
        return sum(spot.strength for _, spot in self.parts)

    @property
    def is_stage(self) -> bool:
        return any(kind.is_stage for kind, _ in self.parts)

    def fits(self, reference: Reference) -> bool:
        return all(spot in kind.spots(reference) for kind, spot in self.parts)

    def lay(
        self, reference: Reference, turn: int, seed: int, held_out: bool, max_steps: int | None
    ) -> Stressed | None:
        """Return a task under it, or None if it does not fit. `turn` picks the wording."""
        rng = random.Random(seed)
        stack = reference.task
        ways: tuple[list[Action], ...] = (reference.path,)
        for kind, spot in self.parts:
            wordings = kind.held_out_wordings if held_out else kind.wordings
            laid = kind.lay(reference, spot, wordings[turn % len(wordings)], rng)
            if laid is None:
                return None
            stack = stack.wrap(*laid.components)
            ways = laid.ways or ways
        if not self.parts:
            return Stressed(stack, reference.win)
        return Stressed(stack, proof(stack, seed, ways, reference, max_steps))

    def winnable(
        self, reference: Reference, turn: int, seed: int, held_out: bool, max_steps: int | None
    ) -> Stressed | None:
        """Like `lay`, but return only a task that has a proof."""
        with suppress(ComponentError):  # such as a Stage that chance has made end early
            stressed = self.lay(reference, turn, seed, held_out, max_steps)
            if stressed and stressed.proof:
                return stressed
        return None


def conditions_of(kinds: list[ConditionKind], references: list[Reference]) -> list[StressCondition]:
    """Return each kind at each spot that it has on some task."""
    return [
        StressCondition(((kind, spot),))
        for kind in kinds
        for spot in dict.fromkeys(spot for own in references for spot in kind.spots(own))
    ]
