"""The episode loop, and many episodes at once."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, nullcontext
from typing import Protocol

from envlab.core.errors import Cancelled
from envlab.harness.game import Episode, Game, begin, blamed
from envlab.harness.layer import Source
from envlab.harness.stack import Stack
from envlab.rollout.cores import Cores
from envlab.rollout.knowledge import NOTHING, Knowledge
from envlab.rollout.turn import Policy, Turn, goal_of, seed_of
from envlab.store.episodes import Rollout

Watcher = Callable[[Episode], None]  # called before each turn; may raise Cancelled


class Runner(Protocol):
    @property
    def parallel(self) -> int: ...

    def run(
        self, stack: Stack, seeds: list[int], watch: Watcher, knowledge: Knowledge = NOTHING
    ) -> Iterator[Rollout]:
        """One rollout a seed, each as soon as it ends."""

    def close(self) -> None: ...


class Threads:
    """A thread an episode."""

    def __init__(
        self,
        policy_for: Callable[[Knowledge], Policy],
        source: Source,
        max_steps: int | None,
        cores: Cores,
    ) -> None:
        self.policy_for, self.source, self.max_steps, self.cores = (
            policy_for,
            source,
            max_steps,
            cores,
        )
        self._places: dict[str, threading.Semaphore] = {}

    @property
    def parallel(self) -> int:
        return self.policy_for(NOTHING).parallel

    def run(
        self, stack: Stack, seeds: list[int], watch: Watcher, knowledge: Knowledge = NOTHING
    ) -> Iterator[Rollout]:
        # The tightest benchmark sets the pace, also across tasks that run at the same time.
        about = self.source.about
        name = min((part.benchmark for part in stack.walk()), key=lambda n: about(n).parallel)
        limit = min(self.policy_for(knowledge).parallel, about(name).parallel)
        places = self._places.setdefault(name, threading.Semaphore(limit))
        stopped = threading.Event()

        def guard(episode: Episode) -> None:
            if stopped.is_set():
                raise Cancelled
            watch(episode)

        def one(seed: int) -> Rollout:
            with places:
                return self.roll(stack, seed, guard, knowledge)

        failure = None
        with ThreadPoolExecutor(limit) as pool:
            try:
                for future in as_completed([pool.submit(one, seed) for seed in seeds]):
                    if future.exception() is None:
                        yield future.result()
                    failure = failure or future.exception()  # the finished ones come first
            finally:
                stopped.set()
        if failure:
            raise failure

    def roll(self, stack: Stack, seed: int, watch: Watcher, knowledge: Knowledge) -> Rollout:
        policy, episode, began = self.policy_for(knowledge), Episode(stack, seed), time.monotonic()
        rollout = Rollout(episode, policy.hash, policy.model)
        watch(episode)
        # Simulators compute, so they share the cores. Other benchmarks mostly wait.
        simulated = all(self.source.about(part.benchmark).deterministic for part in stack.walk())
        core = self.cores.for_simulator if simulated else nullcontext
        with blamed(episode), ExitStack() as held:
            with core():
                game = held.enter_context(begin(episode, self.source, self.max_steps))
            while not game.over:
                watch(episode)
                with self.cores.for_model():
                    action, reply = policy.act(turn_of(game, self.source))
                rollout.replies.append(reply)
                with core():
                    game.step(action)
            game.finish()
        rollout.seconds = time.monotonic() - began
        return rollout

    def close(self) -> None:
        """Its threads end with each run."""


def turn_of(game: Game, source: Source) -> Turn:
    episode, stack = game.episode, game.episode.stack
    about, first = source.about(stack.benchmark), episode.start.shown.text
    return Turn(
        stack.benchmark,
        stack.task,
        about.instructions,
        first,
        [(step.sent, step.shown.text) for step in episode.steps],
        game.tools,
        game.admissible(),
        seed_of(episode.seed, len(episode.steps)),
        max(episode.handovers, default=0),
        goal_of(first, about),
    )
