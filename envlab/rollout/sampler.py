"""Plays a policy until a judge has seen enough, and stores each episode as it ends."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from weakref import WeakValueDictionary

from envlab import store
from envlab.core.errors import ComponentError, InputError, fault_of
from envlab.harness.stack import Stack
from envlab.rollout.job import Job
from envlab.rollout.runner import Runner
from envlab.rollout.turn import Policy, seed_of
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Database, EpisodeSummary, Knowledge, Links, Purpose, Rollout, Verdict

log = logging.getLogger(__name__)
PATIENCE = 3  # errors in a row, that are not a component's own
# Two iterations can share a base, and would draw the same seeds for it.
_SAMPLING: "WeakValueDictionary[object, threading.Lock]" = WeakValueDictionary()
Results = Sequence[EpisodeSummary]
Judge = Callable[[Results], Verdict | int]  # a verdict, or how many more rollouts it takes
Player = Callable[[Stack, list[int]], Iterator[Rollout]]  # gives one rollout a seed


@dataclass(frozen=True)
class Sampler:
    db: Database
    benchmarks: Benchmarks
    runner: Runner
    seed: int
    job: Job
    knowledge: Knowledge = store.NOTHING
    # What a stack is played on. A session that is thrown away needs no versions.
    version: Callable[[Stack], str | None] = lambda stack: None

    @property
    def policy(self) -> Policy:
        return self.runner.policies.knowing(self.knowledge)

    def knowing(self, knowledge: Knowledge) -> "Sampler":
        """Return a sampler of the policy that has this knowledge."""
        return replace(self, knowledge=knowledge)

    def hinted(self, hint: str) -> "Sampler":
        """Return a sampler of this policy, given one line of advice."""
        return self.knowing(self.knowledge.model_copy(update={"hint": hint}))

    def sample(
        self, stack: Stack, judge: Judge, purpose: Purpose, links: Links | None = None
    ) -> tuple[Verdict, Results]:
        """Play on new seeds until `judge` gives a verdict, and return the episodes that it saw.

        Stored episodes with the same purpose count. `judge` sees none that has ended in an error.
        """
        links = links or Links()
        key = store.stacks.save(self.db, stack)
        with _SAMPLING.setdefault((self.db.path, key, self.policy.hash), threading.Lock()):
            # A component's failure is the verdict on a candidate, but a baseline is tried again.
            forgiven = set()
            if purpose is Purpose.BASELINE:
                forgiven = {episode.id for episode in self.played(stack)}
            errors_in_a_row = 0
            while True:
                played = self.played(stack)
                counted = _counted(played, purpose, links)
                failed = [e for e in counted if e.error_source and e.id not in forgiven]
                _raise_component_faults(failed)
                if errors_in_a_row >= PATIENCE:
                    raise fault_of(failed[-1])
                results = [episode for episode in counted if not episode.error_source]
                answer = judge(results)
                if isinstance(answer, Verdict):
                    return answer, results
                used = {episode.seed for episode in played}
                drawn = (self.seed_for(stack, purpose, n) for n in count())
                seeds = list(islice((seed for seed in drawn if seed not in used), answer))
                for rollout in self.play(stack, seeds):
                    self.save(rollout, purpose, links)
                    errors_in_a_row = errors_in_a_row + 1 if rollout.episode.error else 0

    def seed_for(self, stack: Stack, purpose: Purpose, n: int) -> int:
        """Return the seed of a stack's episode with this number and purpose."""
        return seed_of(self.seed, stack.hash, purpose.value, n)

    def at_least(
        self, stack: Stack, wanted: int, purpose: Purpose, links: Links | None = None
    ) -> Results:
        """Play until this many episodes with this purpose are stored, and return them all."""
        _, results = self.sample(stack, enough(wanted), purpose, links)
        return results

    def on_seeds(
        self,
        stack: Stack,
        seeds: list[int],
        purpose: Purpose,
        links: Links,
        player: Player | None = None,
    ) -> Results:
        """Return an episode for each seed, stored or new. `player` plays in place of the policy.

        One that ends in an error is played again, twice at most, unless its component has failed.
        """
        store.stacks.save(self.db, stack)
        for tries in count():
            stored = self._stored(stack, purpose, links)
            last = {episode.seed: episode for episode in stored}
            missing = [seed for seed in seeds if seed not in last or _may_pass(last[seed])]
            if not missing or tries == PATIENCE:
                break
            for rollout in (player or self.play)(stack, missing):
                self.save(rollout, purpose, links)
        return [last[seed] for seed in seeds]

    def practise(self, stack: Stack, wanted: int, round: int) -> list[int]:
        """Return the ids of this many training episodes, or fewer if the stack's own code fails."""
        with suppress(ComponentError):
            self.at_least(stack, wanted, Purpose.TRAINING, Links(round=round))
        played = self.played(stack)
        counted = _counted(played, Purpose.TRAINING, Links(round=round))
        # If more are stored, take those drawn first. The first to end would be the shortest.
        drawn = {self.seed_for(stack, Purpose.TRAINING, n): n for n in range(len(played))}
        sound = [episode for episode in counted if not episode.error_source]
        sound.sort(key=lambda episode: drawn.get(episode.seed, len(played)))
        return sorted(episode.id for episode in sound[:wanted])

    def play(self, stack: Stack, seeds: list[int]) -> Iterator[Rollout]:
        """Yield one rollout a seed, without storing it."""
        for part in list(stack.walk())[1:]:  # the store sees only an episode's first task
            if self.benchmarks.task(part.benchmark, part.task).held_out:
                raise InputError(f"{part.task} is held out, so a Chain may not lead to it.")
        return self.runner.run(stack, seeds, self.job, self.knowledge)

    def played(self, stack: Stack) -> list[EpisodeSummary]:
        """Return this policy's stored episodes on a stack."""
        return store.episodes.played(self.db, stack.hash, self.policy.hash)

    def save(self, rollout: Rollout, purpose: Purpose, links: Links | None = None) -> int:
        """Store a rollout whose stack is stored, and return the episode's id."""
        episode = rollout.episode
        task = self.benchmarks.task(episode.stack.benchmark, episode.stack.task)
        rollout = replace(rollout, version=self.version(episode.stack))
        number = store.episodes.save(self.db, rollout, task, purpose, links)
        if episode.error:
            log.warning(
                "Episode %d: the %s failed: %s", number, episode.error_source, episode.error
            )
        return number

    def _stored(self, stack: Stack, purpose: Purpose, links: Links) -> Results:
        if purpose is Purpose.SUPERVISED:  # its labels belong to its iteration, whoever has played
            assert links.iteration
            return store.episodes.supervised(self.db, links.iteration)
        return _counted(self.played(stack), purpose, links)


def enough(wanted: int) -> Judge:
    """Return a judge that only asks for this many episodes."""
    return lambda results: max(0, wanted - len(results)) or Verdict.UNDECIDED


def without_errors(results: Results) -> Results:
    """Return these episodes, or raise the fault of one that has ended in an error."""
    failed = [episode for episode in results if episode.error_source]
    _raise_component_faults(failed)
    if failed:
        raise fault_of(failed[-1])
    return results


def _raise_component_faults(failed: Results) -> None:
    for episode in failed:
        if not _may_pass(episode):
            raise fault_of(episode)


def _may_pass(episode: EpisodeSummary) -> bool:
    """Return whether an episode has ended in an error that need not come again."""
    return bool(episode.error_source) and not isinstance(fault_of(episode), ComponentError)


def _counted(played: Results, purpose: Purpose, links: Links) -> Results:
    """Return the episodes that count. Iterations share theirs; candidates and rounds do not."""
    wanted = purpose, links.candidate, links.round
    return [e for e in played if (e.purpose, e.candidate, e.round) == wanted]
