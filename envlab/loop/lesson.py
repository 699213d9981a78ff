"""What a learner is given."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from envlab import store
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.loop.workbench import Workbench
from envlab.rollout.sampler import Sampler
from envlab.store import Arm, Knowledge


@dataclass
class Spending:
    """The training episodes that an arm's learners have used in one round."""

    episodes: set[int] = field(default_factory=set)
    further: int = 0  # that a learner has played in a way of its own

    @property
    def total(self) -> int:
        return len(self.episodes) + self.further


@dataclass(frozen=True)
class Lesson:
    """One arm's material for one round. It is made of training tasks alone."""

    bench: Workbench
    arm: Arm
    round: int
    # What the arm knew before.
    before: Knowledge
    # The round's tasks, with no components. They are the same for every arm.
    tasks: list[Stack]
    # What the arm is to learn from, and each stack's share of the budget.
    stacks: list[Stack] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    # The training episodes that it may still play, and those that its rigging has cost.
    budget: int = 0
    rigging: int = 0
    # The ids of episodes that it has without playing: the rigger's, or known solutions.
    paid: list[int] = field(default_factory=list)
    # By a stack's hash: the ids of the episodes that a teacher has labelled for it.
    labelled: dict[str, list[int]] = field(default_factory=dict)
    # By a stack's hash: its strengths, easiest first, if `learn.adaptive` is set.
    variants: dict[str, list[Stack]] = field(default_factory=dict)
    spent: Spending = field(default_factory=Spending)

    @property
    def quotas(self) -> list[int]:
        """Each stack's part of the budget, in whole episodes."""
        return deal(self.budget, self.weights)

    @property
    def folder(self) -> Path:
        """Where a learner keeps its LoRAs. It may not exist yet."""
        return store.arms.loras(self.bench.db)

    def episodes(self, stack: Stack, sampler: Sampler) -> list[Episode]:
        """Play one of the stacks for its quota. Return those and its paid ones, shortest first."""
        return [store.episodes.load(sampler.db, number) for number in self.practise(stack, sampler)]

    def practise(self, stack: Stack, sampler: Sampler) -> list[int]:
        """Like `episodes`, but return their ids."""
        quota = self.quotas[self.stacks.index(stack)]
        played = sampler.practise(stack, quota, self.round)
        self.spent.episodes.update(played)
        episodes = store.episodes.by_length(sampler.db, stack.hash, self.paid + played)
        return [episode.id for episode in episodes]


def deal(count: int, weights: list[float]) -> list[int]:
    """Return whole numbers that add up to `count`, in the proportions of `weights`."""
    total = sum(weights)
    edges = [0]
    for n in range(1, len(weights) + 1):
        edges.append(round(count * sum(weights[:n]) / total))
    return [after - before for before, after in pairwise(edges)]
