"""Stacks or a Contract that a person brings, as candidates for a session's benchmark."""

from dataclasses import dataclass, field
from pathlib import Path

from envlab.core.errors import InputError
from envlab.exchange.records import located
from envlab.harness.stack import Contract, Stack
from envlab.loop.hints import hints
from envlab.loop.review import Idea
from envlab.loop.variants import strengths
from envlab.recipe.recipe import Recipe
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.held_out import require_training
from envlab.store import Problem
from envlab.store.candidates import IMPORTED, Proposal
from envlab.store.support import Support

MAX_IDEAS = 5000


@dataclass
class Brought:
    """Each stack and Contract comes with the name of where it is from."""

    stacks: list[tuple[str, Stack]] = field(default_factory=list)
    contracts: list[tuple[str, Contract]] = field(default_factory=list)
    antidotes: dict[str, str] = field(default_factory=dict)  # by stack
    recipe: Recipe | None = None  # of the session that they are from
    sessions: list[Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def playable(self) -> list[Stack]:
        """Return the stacks, or raise `InputError` if a Contract came without a task."""
        for origin, _ in self.contracts:
            raise InputError(f"{origin} is a Contract alone. Wrap a Stack in it.")
        return [stack for _, stack in self.stacks]


def ideas(
    brought: Brought, recipe: Recipe, benchmarks: Benchmarks, antidote: str | None
) -> list[Idea]:
    """Return an idea for each stack, and for each Contract on each task, or raise `InputError`."""
    given = hints(antidote).antidote if antidote is not None else ""
    found = [(origin, [stack], 0) for origin, stack in brought.stacks]
    for origin, contract in brought.contracts:
        with located(origin):
            bases = map(recipe.bare, recipe.training_tasks(benchmarks))
            found += [(origin, *strengths(base, contract)) for base in bases]
    if len(found) > MAX_IDEAS:
        raise InputError(f"That makes {len(found):,} candidates, over the limit of {MAX_IDEAS:,}.")
    made = []
    for origin, variants, first in found:
        with located(origin):
            _require(stack := variants[first], recipe, benchmarks)
        advice = given or brought.antidotes.get(stack.hash)
        support = Support(antidote=advice) if advice else None
        proposal = Proposal(variants, f"From {origin}.", first=first, way=IMPORTED, support=support)
        made.append(Idea(benchmarks.task(stack.benchmark, stack.task).kind, proposal))
    benchmarks.require(variants[first] for _, variants, first in found)
    return made


def _require(stack: Stack, recipe: Recipe, benchmarks: Benchmarks) -> None:
    if stack.benchmark != recipe.benchmark.name:
        said = f"a stack is for {stack.benchmark}, and the session for {recipe.benchmark.name}"
        raise InputError(f"{said}. Bring it to a new session file.")
    if not stack.components:
        raise InputError(f"the stack of {stack.task} has no component to judge.")
    require_training(stack, benchmarks)
