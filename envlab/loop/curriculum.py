"""What an arm's rigging has given it in a round, and what that has cost."""

import random
from dataclasses import dataclass
from functools import cached_property

from envlab import store
from envlab.core.groups import grouped
from envlab.harness.stack import Chain, Stack, Stage
from envlab.loop.strengths import of_candidate
from envlab.rollout.turn import seed_of
from envlab.store import (
    Arm,
    Candidate,
    Closure,
    Database,
    EpisodeSummary,
    Iteration,
    Purpose,
    Verdict,
)

# They show no rate of the policy's.
AIDED = (Purpose.SUPERVISED, Purpose.ANTIDOTE, Purpose.PROBE, Purpose.STRESS)
SET_ASIDE = (Closure.SKIPPED, Closure.MASTERED, Closure.WITHDRAWN)


@dataclass
class Curriculum:
    """The stacks of one rigged arm, whose policy in this round has the hash `policy`."""

    db: Database
    arm: Arm
    round: int
    policy: str

    @cached_property
    def iterations(self) -> list[Iteration]:
        own = [
            iteration
            for iteration in store.iterations.every(self.db)
            if iteration.round == self.round and iteration.control is self.arm.control
        ]
        if self.round == 1:
            return own  # a deeper iteration that was withdrawn has still cost episodes
        return [iteration for iteration in own if iteration.closed is not Closure.WITHDRAWN]

    @property
    def ids(self) -> list[int]:
        return [iteration.id for iteration in self.iterations]

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Those that were kept. A person may approve several of one iteration."""
        return store.candidates.kept(self.db, self.ids)

    @cached_property
    def stacks(self) -> list[Stack]:
        """For each iteration its kept candidates, or else a base that is fit to learn from."""
        stacks = [*self._by_iteration.values(), *(kept.body for kept in self.candidates)]
        return list({stack.hash: stack for stack in stacks}.values())

    @cached_property
    def episodes(self) -> list[EpisodeSummary]:
        """The rigger's rollouts. Arms that began from one baseline are each charged for it."""
        bases = [iteration.base for iteration in self.iterations]
        return store.episodes.of_rigging(self.db, self.policy, bases, self.ids)

    @cached_property
    def labelled(self) -> dict[str, list[int]]:
        """By stack: the observed episodes that a teacher has labelled, and the teacher's own.

        A candidate has these only if a teacher has won it.
        """
        episodes = store.labels.by_teachers(self.db, self.ids)
        found: dict[str, list[int]] = {}
        for iteration, own in grouped(episodes, lambda episode: episode.iteration or 0).items():
            stack = self._by_iteration.get(iteration)
            kept = self._last_kept.get(iteration)
            observed = [episode.id for episode in own if episode.candidate is None]
            proofs = [episode.id for episode in own if kept and episode.candidate == kept.id]
            if stack and (proofs or not kept):
                found.setdefault(stack.hash, []).extend(observed + proofs)
        return {stack: ids for stack, ids in found.items() if ids}

    @property
    def helped(self) -> list[Stack]:
        """The bare tasks whose known solutions the Stages drew on."""
        parts = [part for stack in self.stacks for part in stack.walk()]
        tasks = [part.bare() for part in parts if _draws_on_solution(part)]
        return list({task.hash: task for task in tasks}.values())

    def variants(self) -> dict[str, list[Stack]]:
        """Return each kept stack's strengths, easiest first."""
        return {kept.stack: of_candidate(self.db, kept) for kept in self.candidates}

    def weight(self, stack: Stack) -> float:
        """Return a stack's share of the practice, which is greatest when half is won."""
        key = stack.hash
        unaided = [episode for episode in self.episodes if episode.purpose not in AIDED]
        outcomes = [episode.outcome for episode in unaided if episode.stack == key]
        rate = (outcomes.count("won") + 1) / (len(outcomes) + 2)
        return rate * (1 - rate)

    def chains(self, count: int, seed: int) -> list[Stack]:
        """Return up to `count` Chains, each of two of the stacks."""
        rng = random.Random(seed_of(seed, self.round, "chains"))
        unchained = [stack for stack in self.stacks if len(list(stack.walk())) == 1]
        if len(unchained) < 2:
            return []
        chains = {}
        for _ in range(count):
            first, second = rng.sample(unchained, 2)
            chain = first.wrap(Chain(next=second))
            chains[chain.hash] = chain
        return list(chains.values())

    @cached_property
    def _last_kept(self) -> dict[int, Candidate]:
        return {kept.iteration: kept for kept in self.candidates}

    @cached_property
    def _by_iteration(self) -> dict[int, Stack]:
        stacks = {}
        for iteration in self.iterations:
            if iteration.id in self._last_kept:
                stacks[iteration.id] = self._last_kept[iteration.id].body
            elif iteration.closed not in SET_ASIDE and not iteration.imported:
                base = store.stacks.load(self.db, iteration.base)
                if _is_fit(base, iteration):
                    stacks[iteration.id] = base
        return stacks


def _is_fit(base: Stack, iteration: Iteration) -> bool:
    """Return whether a base is learned from, in an iteration that has kept no candidate."""
    if base.components:
        return iteration.round > 1  # in the first round, the iteration that approved it has it
    return iteration.baseline is Verdict.ACCEPT


def _draws_on_solution(stack: Stack) -> bool:
    stages = [component for component in stack.components if isinstance(component, Stage)]
    return any(stage.origin == "solution" for stage in stages)
