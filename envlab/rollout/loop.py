"""The episode loop, and many episodes at once."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from envlab.core.errors import Cancelled
from envlab.harness.game import Episode, Game, begin, blamed
from envlab.harness.layer import Source
from envlab.harness.stack import Stack
from envlab.rollout.turn import Policy, Turn, seed_of
from envlab.store.episodes import Rollout

Watcher = Callable[[Episode], None]  # called before each turn; may raise Cancelled


class Runner(Protocol):
    @property
    def parallel(self) -> int: ...

    def run(self, stack: Stack, seeds: list[int], watch: Watcher) -> Iterator[Rollout]:
        """One rollout a seed, each as soon as it ends."""

    def close(self) -> None: ...


class Threads:
    """A thread an episode. While some wait for the model, the others step their benchmarks."""

    def __init__(
        self, policy: Policy, source: Source, max_steps: int | None, cores: int = 1
    ) -> None:
        self.policy, self.source, self.max_steps = policy, source, max_steps
        self._cores = threading.Semaphore(cores)
        self._places: dict[str, threading.Semaphore] = {}

    @property
    def parallel(self) -> int:
        return self.policy.parallel

    def run(self, stack: Stack, seeds: list[int], watch: Watcher) -> Iterator[Rollout]:
        # The tightest benchmark sets the pace, also across tasks that run at the same time.
        name = min((part.benchmark for part in stack.walk()), key=self._limit)
        places = self._places.setdefault(name, threading.Semaphore(self._limit(name)))
        stopped = threading.Event()

        def guard(episode: Episode) -> None:
            if stopped.is_set():
                raise Cancelled
            watch(episode)

        def one(seed: int) -> Rollout:
            with places:
                return self.roll(stack, seed, guard)

        failure = None
        with ThreadPoolExecutor(self._limit(name)) as pool:
            try:
                for future in as_completed([pool.submit(one, seed) for seed in seeds]):
                    if future.exception() is None:
                        yield future.result()
                    failure = failure or future.exception()  # the finished ones come first
            finally:
                stopped.set()
        if failure:
            raise failure

    def roll(self, stack: Stack, seed: int, watch: Watcher) -> Rollout:
        episode, began = Episode(stack, seed), time.monotonic()
        rollout = Rollout(episode, self.policy.hash, self.policy.model)
        watch(episode)
        with blamed(episode), begin(episode, self.source, self.max_steps) as game:
            while not game.over:
                watch(episode)
                action, reply = self.policy.act(turn_of(game, self.source))
                rollout.replies.append(reply)
                with self._core(game):
                    game.step(action)
            game.finish()
        rollout.seconds = time.monotonic() - began
        return rollout

    def close(self) -> None:
        """Its threads end with each run."""

    def _limit(self, name: str) -> int:
        return min(self.parallel, self.source.about(name).parallel)

    def _core(self, game: Game) -> AbstractContextManager[object]:
        """Simulators compute, so they share the spare cores. Other benchmarks mostly wait."""
        return self._cores if game.top.active.env.about.deterministic else nullcontext()


def turn_of(game: Game, source: Source) -> Turn:
    episode, stack = game.episode, game.episode.stack
    moved = [n for n, s in enumerate(episode.steps, 1) for c in s.changes if c.hook == "handover"]
    return Turn(
        stack.benchmark,
        stack.task,
        source.about(stack.benchmark).instructions,
        episode.start.shown.text,
        [(step.sent, step.shown.text) for step in episode.steps],
        game.tools,
        game.admissible(),
        seed_of(episode.seed, len(episode.steps)),
        max(moved, default=0),
    )
