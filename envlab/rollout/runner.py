"""Has a policy play episodes, many at once."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from envlab.core.cancellation import cancelled_by
from envlab.core.errors import Cancelled
from envlab.core.records import REPLY, Action, Tool, ordered
from envlab.harness.game import Episode, Game, Observer, deterministic, run
from envlab.harness.layer import Source
from envlab.harness.stack import Stack
from envlab.harness.stage import unfolded
from envlab.llm.room import Seat
from envlab.rollout.cores import Cores
from envlab.rollout.job import Job
from envlab.rollout.policies import Policies
from envlab.rollout.turn import Earlier, EpisodeScope, Finished, Turn, goal_of, seed_of
from envlab.store import NOTHING, Knowledge, Rollout

log = logging.getLogger(__name__)


class Runner(Protocol):
    policies: Policies

    @property
    def parallel(self) -> int: ...

    def run(
        self, stack: Stack, seeds: list[int], job: Job, knowledge: Knowledge = NOTHING
    ) -> Iterator[Rollout]:
        """Yield one rollout a seed, each as soon as it ends."""

    def close(self) -> None: ...


@dataclass
class ThreadRunner:
    """Plays each episode in a thread of its own."""

    policies: Policies
    source: Source
    max_steps: int | None
    cores: Cores
    _places: dict[str, threading.Semaphore] = field(default_factory=dict)

    @property
    def parallel(self) -> int:
        return self.policies.knowing(NOTHING).parallel

    def run(
        self,
        stack: Stack,
        seeds: list[int],
        job: Job,
        knowledge: Knowledge = NOTHING,
        observers: Sequence[Observer] = (),
    ) -> Iterator[Rollout]:
        """Yield one rollout a seed. The observers see the states of all of them."""
        # The tightest benchmark sets the pace, also across tasks that run at the same time.
        about = self.source.about
        name = min((part.benchmark for part in stack.walk()), key=lambda n: about(n).parallel)
        limit = min(self.policies.knowing(knowledge).parallel, about(name).parallel)
        places = self._places.setdefault(name, threading.Semaphore(limit))
        stopped = threading.Event()

        def roll(seed: int) -> Rollout:
            with places, cancelled_by(stopped, job.cancelled):
                return self._roll(Episode(stack, seed), knowledge, job, stopped, observers)

        failure = None
        with ThreadPoolExecutor(limit) as pool:
            try:
                for future in as_completed([pool.submit(roll, seed) for seed in seeds]):
                    if future.exception() is None:
                        yield future.result()
                    failure = failure or future.exception()  # the finished ones come first
            finally:
                stopped.set()
        if failure:
            raise failure

    def _roll(
        self,
        episode: Episode,
        knowledge: Knowledge,
        job: Job,
        stopped: threading.Event,
        observers: Sequence[Observer],
    ) -> Rollout:
        def watch() -> None:
            if stopped.is_set():
                raise Cancelled
            job.watch(episode)

        def act(game: Game) -> Action | None:
            watch()
            with self.cores.for_model():
                turn = replace(turn_of(game, self.source, earlier), scope=scope)
                try:
                    action, reply = policy.act(turn, job.cancelled)
                except Finished:
                    return None
            rollout.replies.append(reply)
            earlier.append(Earlier(turn.admissible, reply.thought))
            return action

        policy = self.policies.knowing(knowledge)
        began = time.monotonic()
        rollout = Rollout(episode, policy.hash, policy.model)
        earlier: list[Earlier] = []
        watch()
        with closing(EpisodeScope(Seat(self.cores.away_from_model))) as scope:
            run(
                episode,
                self.source,
                act,
                max_steps=self.max_steps,
                observers=observers,
                working=partial(self.core, episode.stack),
            )
        if trimmed := [reply.trimmed for reply in rollout.replies if reply.trimmed]:
            said = "%s: %d prompts were trimmed, by up to %d tokens. Raise policy.context."
            log.warning(said, episode.stack.task, len(trimmed), max(trimmed))
        rollout.seconds = time.monotonic() - began
        return rollout

    def core(self, stack: Stack) -> AbstractContextManager[None]:
        """Hold a core if the stack's benchmarks are simulators. Other benchmarks mostly wait."""
        return self.cores.for_simulator() if deterministic(stack, self.source) else nullcontext()

    def close(self) -> None:
        """Do nothing: its threads end with each run."""


def turn_of(game: Game, source: Source, earlier: Sequence[Earlier] = ()) -> Turn:
    """Return what the policy may see of a game now."""
    return turn_after(game.episode, source, game.tools, game.admissible(), earlier)


def turn_after(
    episode: Episode,
    source: Source,
    tools: list[Tool],
    admissible: list[Action] | None,
    earlier: Sequence[Earlier] = (),
) -> Turn:
    """Return the turn that follows an episode's steps."""
    stack = episode.stack
    first = episode.start.shown.text
    about = source.about(stack.benchmark)
    staged: list[tuple[Action, str]] = []
    if REPLY in tools:  # a recap would pass for the user's words, and no server ever sends one
        first, staged = unfolded(first, [ordered(own, tools) for own in stack.staged_actions()])
    handover = max((len(staged) + step for step in episode.handovers), default=0)
    return Turn(
        benchmark=stack.benchmark,
        task=stack.task,
        instructions=about.instructions,
        first=first,
        history=[*staged, *((step.sent, step.shown.text) for step in episode.steps)],
        tools=tools,
        admissible=admissible,
        seed=seed_of(episode.seed, len(episode.steps)),
        handover=handover,
        goal=goal_of(first, about),
        markov=all(source.about(part.benchmark).markov for part in stack.walk()),
        earlier=(*[Earlier()] * len(staged), *earlier) if earlier else (),
    )
