"""What each arm learns from in a round, and what its rigging has cost."""

import random
from dataclasses import dataclass
from functools import cached_property

from envlab import store
from envlab.harness.stack import Chain, Stack, Stage
from envlab.rollout.turn import seed_of
from envlab.store import Arm, Closure, Database, EpisodeSummary, Iteration, Verdict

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
        every = store.iterations.every(self.db)
        return [one for one in every if one.round == self.round and one.control is self.arm.control]

    @cached_property
    def stacks(self) -> list[Stack]:
        """For each iteration its kept candidate, or else a base that is fit to learn from."""
        kept, stacks = {one.iteration: one.body for one in store.candidates.kept(self.db)}, {}
        for one in self.iterations:
            stack = kept.get(one.id) or store.stacks.load(self.db, one.base)
            fit = one.taught if stack.components else one.baseline is Verdict.ACCEPT
            if one.id in kept or (fit and one.closed not in SET_ASIDE):
                stacks[stack.hash] = stack
        return list(stacks.values())

    @cached_property
    def episodes(self) -> list[EpisodeSummary]:
        """The rigger's rollouts. Arms that began from one baseline are each charged for it."""
        bases, ids = [one.base for one in self.iterations], [one.id for one in self.iterations]
        return store.episodes.of_rigging(self.db, self.policy, bases, ids)

    def weight(self, stack: Stack) -> float:
        """Return a stack's share of the practice, which is greatest when half is won."""
        key = stack.hash
        outcomes = [one.outcome for one in self.episodes if one.stack == key]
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
