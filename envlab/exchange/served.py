"""The stacks that a server offers, each at the strength that its clients' results call for."""

import random
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import Field, NonNegativeInt

from envlab.core.errors import InputError
from envlab.core.groups import grouped
from envlab.core.rate import Rate
from envlab.exchange.gym import TEST, TRAIN, in_split, matching, split_of
from envlab.harness.files import Strict
from envlab.harness.game import Outcome
from envlab.harness.stack import Stack
from envlab.loop.strengths import Strengths
from envlab.runtime.benchmarks import Benchmarks


class StackDraw(Strict):
    """Which episode a client asks for."""

    seed: NonNegativeInt = Field(default_factory=lambda: secrets.randbits(31))
    task: str | None = None
    stack: str | None = None
    split: str = TRAIN
    index: NonNegativeInt | None = None


@dataclass
class ServedStacks:
    """All clients share it. A stack with no variants in `strengths` stays as it is."""

    stacks: list[Stack]
    strengths: Strengths
    benchmarks: Benchmarks
    step_limit: int | None  # or else the benchmarks' own
    group: int  # episodes at one strength, after which it may change
    bare: float  # the share of draws that play the bare task
    clients: int  # episodes at once, of all protocols together
    _seated: int = 0
    _outcomes: dict[str, list[Outcome]] = field(default_factory=lambda: defaultdict(list))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def splits(self) -> dict[str, list[Stack]]:
        """The stacks of training tasks as `train`, and those of held-out ones as `test`."""
        return grouped(self.stacks, lambda stack: split_of(stack, self.benchmarks))

    @contextmanager
    def seat(self) -> Iterator[None]:
        """Hold one client's place during the block, or raise `InputError` if none is free."""
        with self._lock:
            if self._seated >= self.clients:
                raise InputError(f"All {self.clients} places are taken. Try again later.")
            self._seated += 1
        try:
            yield
        finally:
            with self._lock:
                self._seated -= 1

    def choose(self, asked: StackDraw) -> Stack:
        """Return the stack that a client has named, or one that is drawn."""
        if asked.stack:
            return self.named(asked.stack, asked.split, asked.task)
        if asked.index is None:
            return self.draw(asked.seed, asked.split, asked.task)
        return self.numbered(asked.split, asked.index)

    def draw(self, seed: int, split: str, task: str | None) -> Stack:
        """Return one of a split's stacks at its current strength, or sometimes its bare task."""
        rng = random.Random(seed)
        stacks = matching(self.stacks, task=task, key=None)
        stack = rng.choice(in_split(stacks, split, self.benchmarks))
        if split == TEST:  # a held-out figure is of the stacks as they were given
            return stack
        return stack.bare() if rng.random() < self.bare else self.current(stack)

    def numbered(self, split: str, index: int) -> Stack:
        """Return a stack of a split's list at its current strength."""
        stacks = self.splits.get(split, [])
        if index >= len(stacks):
            raise InputError(f"The split {split!r} has {len(stacks)} stacks, numbered from 0.")
        return self.current(stacks[index])

    def current(self, stack: Stack) -> Stack:
        """Return one of the stacks at its current strength."""
        with self._lock:
            return self.strengths.current(stack)

    def named(self, key: str, split: str, task: str | None) -> Stack:
        """Return the very stack that an observation has named, whatever its strength now."""
        known = [self._by_hash[key]] if key in self._by_hash else []
        return in_split(matching(known, task=task, key=key), split, self.benchmarks)[0]

    def report(self, played: Stack, outcome: Outcome) -> None:
        """Count an episode towards the stack whose current strength it was played at."""
        if split_of(played, self.benchmarks) == TEST:
            return
        with self._lock:
            for stack in self._by_task.get(played.task, ()):
                if self.strengths.current(stack) == played:
                    (outcomes := self._outcomes[stack.hash]).append(outcome)
                    if len(outcomes) == self.group:
                        self.strengths.follow(stack, Rate.of(self._outcomes.pop(stack.hash)))

    @cached_property
    def _by_task(self) -> dict[str, list[Stack]]:
        return grouped(self.stacks, lambda stack: stack.task)

    @cached_property
    def _by_hash(self) -> dict[str, Stack]:
        variants = (stack for own in self.strengths.variants.values() for stack in own)
        bare = (stack.bare() for stack in self.stacks)
        return {stack.hash: stack for stack in (*self.stacks, *variants, *bare)}
