"""The kinds of condition, and a user's own."""

import random
from collections.abc import Sequence
from pathlib import Path

from envlab.core.errors import InputError
from envlab.harness.library import read_contract
from envlab.harness.stack import Component, Contract, Stack
from envlab.stress.kind import ConditionKind, Laid, Spot
from envlab.stress.kinds.failures import ClosedPath, PassingError, SilentFailure
from envlab.stress.kinds.false_start import FalseStart
from envlab.stress.kinds.misleading import LookAlike, PlantedInstruction, RewordedRequest
from envlab.stress.kinds.withheld import CutAnswer, PagedAnswer, ShutAway, StaleAnswer
from envlab.stress.mistakes import ways_after
from envlab.stress.reference import Reference

# Those that are made of the benchmark's own situations come first.
KINDS: dict[str, ConditionKind] = {
    kind.name: kind
    for kind in (
        FalseStart(),
        ShutAway(),
        PassingError(),
        ClosedPath(),
        SilentFailure(),
        StaleAnswer(),
        CutAnswer(),
        PagedAnswer(),
        LookAlike(),
        PlantedInstruction(),
        RewordedRequest(),
    )
}


class OwnKind(ConditionKind):
    """Contracts are laid over every task. A stack with other components is of its `task` alone."""

    def __init__(self, name: str, components: tuple[Component, ...], task: Stack | None) -> None:
        self.name = name
        self.components = components
        self.task = task
        self.is_stage = task is not None

    def spots(self, reference: Reference) -> list[Spot]:
        return [Spot()] if self.task in (None, reference.task) else []

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        if self.task is None:
            return Laid(self.components)
        staged = self.task.wrap(*self.components).staged_actions()
        return Laid(self.components, ways_after(reference, staged))


def own_kinds(paths: Sequence[Path]) -> list[OwnKind]:
    """Read Contracts' Python files and stack files. Each is named by its file."""
    paths = list(dict.fromkeys(paths))
    names = [path.name for path in paths]
    return [_read(path, path.name if names.count(path.name) == 1 else str(path)) for path in paths]


def _read(path: Path, name: str) -> OwnKind:
    if path.suffix.lower() == ".py":
        return OwnKind(name, (read_contract(path),), task=None)
    stack = Stack.load(path)
    if not stack.components or len(list(stack.walk())) > 1:
        raise InputError(
            f"{name} cannot be a condition. That takes Stages or Contracts, and no Chain."
        )
    is_general = all(isinstance(component, Contract) for component in stack.components)
    return OwnKind(name, stack.components, task=None if is_general else stack.bare())
