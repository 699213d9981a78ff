"""What a learner is given, and what it must be."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

from envlab.harness.stack import Stack
from envlab.rollout.sampler import Sampler
from envlab.store import Arm, Knowledge


@dataclass(frozen=True)
class Lesson:
    """One arm's material for one round. It is made of training tasks alone."""

    arm: Arm
    round: int
    before: Knowledge  # what the arm knew after the round before
    stacks: list[Stack]
    weights: list[float]  # each stack's share of the budget
    budget: int  # training episodes that it may play
    paid: list[int]  # episodes that it has already: the rigger's, or known solutions
    rigging: int  # the episodes that its rigging has cost
    tasks: list[Stack] = field(default_factory=list)  # the round's, bare
    labelled: dict[str, list[int]] = field(default_factory=dict)  # a teacher's episodes, by stack
    variants: dict[str, list[Stack]] = field(default_factory=dict)  # by stack, easiest first

    @property
    def quotas(self) -> list[int]:
        """The budget in whole episodes, dealt by weight."""
        total, edges = sum(self.weights), [0]
        for n in range(1, len(self.weights) + 1):
            edges.append(round(self.budget * sum(self.weights[:n]) / total))
        return [after - before for before, after in pairwise(edges)]


class Learner(Protocol):
    def learn(self, lesson: Lesson, sampler: Sampler) -> tuple[Knowledge, int]:
        """Return what the arm knows now and how many episodes it played. It can be resumed."""
