"""What each arm learns from in a round, and what its rigging has cost."""

import random
from dataclasses import dataclass
from functools import cached_property

from envlab import store
from envlab.harness.stack import Chain, Stack, Stage
from envlab.learn.strengths import of_candidate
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
from envlab.store.candidates import MISTAKE

AIDED = (Purpose.SUPERVISED, Purpose.ANTIDOTE, Purpose.PROBE)  # they show no rate of the policy's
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
        # A later round that was withdrawn is begun anew. A withdrawn depth has still cost episodes.
        found = store.iterations.every(self.db)
        every = (one for one in found if one.round == 1 or one.closed is not Closure.WITHDRAWN)
        return [one for one in every if one.round == self.round and one.control is self.arm.control]

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Those that were kept. A person may approve several of one iteration."""
        return store.candidates.kept(self.db, self.ids)

    @cached_property
    def kept(self) -> dict[int, Candidate]:
        """The last candidate that each iteration has kept."""
        return {one.iteration: one for one in self.candidates}

    @property
    def ids(self) -> list[int]:
        return [one.id for one in self.iterations]

    @cached_property
    def stacks(self) -> list[Stack]:
        """For each iteration its kept candidates, or else a base that is fit to learn from."""
        stacks = [*self._by_iteration.values(), *(one.body for one in self.candidates)]
        return list({stack.hash: stack for stack in stacks}.values())

    @cached_property
    def episodes(self) -> list[EpisodeSummary]:
        """The rigger's rollouts. Arms that began from one baseline are each charged for it."""
        bases = [one.base for one in self.iterations]
        return store.episodes.of_rigging(self.db, self.policy, bases, self.ids)

    @cached_property
    def labelled(self) -> dict[str, list[int]]:
        """By stack: the episode that it was cut from and the teacher's, or a bare task's win."""
        found: dict[str, list[int]] = {}
        for one in store.labels.labelled(self.db, self.ids):
            stack, kept = (
                self._by_iteration.get(one.iteration or 0),
                self.kept.get(one.iteration or 0),
            )
            if stack and (
                not kept or (kept.strategy == MISTAKE and one.candidate in (None, kept.id))
            ):
                found.setdefault(stack.hash, []).append(one.id)
        return found

    def variants(self) -> dict[str, list[Stack]]:
        """Return each kept stack's strengths, easiest first."""
        return {one.stack: of_candidate(self.db, one) for one in self.candidates}

    @cached_property
    def _by_iteration(self) -> dict[int, Stack]:
        stacks = {}
        for one in self.iterations:
            if one.id in self.kept:
                stacks[one.id] = self.kept[one.id].body
            elif one.closed not in SET_ASIDE and not one.imported:
                base = store.stacks.load(self.db, one.base)
                if one.taught if base.components else one.baseline is Verdict.ACCEPT:
                    stacks[one.id] = base
        return stacks

    def weight(self, stack: Stack) -> float:
        """Return a stack's share of the practice, which is greatest when half is won."""
        key = stack.hash
        counted = (one for one in self.episodes if one.purpose not in AIDED)
        outcomes = [one.outcome for one in counted if one.stack == key]
        rate = (outcomes.count("won") + 1) / (len(outcomes) + 2)
        return rate * (1 - rate)

    def chains(self, count: int, seed: int) -> list[Stack]:
        """Return up to `count` Chains, each of two of the stacks."""
        rng = random.Random(seed_of(seed, self.round, "chains"))
        single = [stack for stack in self.stacks if len(list(stack.walk())) == 1]
        pairs = [rng.sample(single, 2) for _ in range(count)] if len(single) > 1 else []
        return list({(s := a.wrap(Chain(next=b))).hash: s for a, b in pairs}.values())

    @property
    def helped(self) -> list[Stack]:
        """The bare tasks whose known solutions the Stages drew on."""
        found = {
            part.bare().hash: part.bare()
            for stack in self.stacks
            for part in stack.walk()
            if any(isinstance(c, Stage) and c.origin == "solution" for c in part.components)
        }
        return list(found.values())
