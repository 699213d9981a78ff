"""The stacks that a server offers, each at the strength that its clients' results call for."""

import random
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from envlab.core.groups import grouped
from envlab.core.rate import Rate
from envlab.exchange.gym import asked_for
from envlab.harness.game import Outcome
from envlab.harness.stack import Stack
from envlab.learn.strengths import Strengths
from envlab.runtime.benchmarks import Benchmarks


@dataclass
class ServedStacks:
    """All clients share it. A stack with no variants in `strengths` stays as it is."""

    stacks: list[Stack]
    strengths: Strengths
    benchmarks: Benchmarks
    step_limit: int | None  # or else the benchmarks' own
    group: int  # episodes at one strength, after which it may change
    bare: float  # the share of draws that play the bare task
    _outcomes: dict[str, list[Outcome]] = field(default_factory=lambda: defaultdict(list))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def splits(self) -> dict[str, list[Stack]]:
        """The stacks of training tasks as `train`, and those of held-out ones as `test`."""

        def split(stack: Stack) -> str:
            tasks = (self.benchmarks.task(part.benchmark, part.task) for part in stack.walk())
            return "test" if any(task.held_out for task in tasks) else "train"

        return grouped(self.stacks, split)

    def draw(self, seed: int, task: str | None) -> Stack:
        """Return one of the stacks at its current strength, or sometimes its bare task."""
        rng = random.Random(seed)
        stack = rng.choice(asked_for(self.stacks, {"task": task}))
        return stack.bare() if rng.random() < self.bare else self.current(stack)

    def current(self, stack: Stack) -> Stack:
        """Return one of the stacks at its current strength."""
        with self._lock:
            return self.strengths.current(stack)

    def named(self, key: str, task: str | None) -> Stack:
        """Return the very stack that an observation has named, whatever its strength now."""
        known = [self._by_hash[key]] if key in self._by_hash else []
        return asked_for(known, {"task": task, "stack": key})[0]

    def report(self, played: Stack, outcome: Outcome) -> None:
        """Count an episode towards the stack whose current strength it was played at."""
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
