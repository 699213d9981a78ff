"""Gives each arm its lesson on an equal budget."""

from collections.abc import Sequence
from functools import cache

from envlab import store
from envlab.harness.game import play
from envlab.harness.stack import Stack
from envlab.learn.curriculum import Curriculum
from envlab.learn.lesson import Learner, Lesson
from envlab.learn.settings import LearnSettings
from envlab.rigger.probes import solution_of
from envlab.rollout.sampler import Sampler
from envlab.store import NOTHING, Arm, Knowledge, Purpose, Rollout
from envlab.store.arms import Learned
from envlab.store.episodes import SOLUTION_POLICY


class Arms:
    """The arms in the session's current round."""

    def __init__(self, settings: LearnSettings, bases: list[Stack], sampler: Sampler) -> None:
        self.db, self.settings, self.bases, self.sampler = sampler.db, settings, bases, sampler
        self.round, self.curriculum = store.iterations.current_round(self.db), cache(self._rigged)

    def budget(self, arms: Sequence[Arm]) -> int:
        """Return the episodes that each arm may spend, its rigging included."""
        rigged = {Arm.HARNESSED, *(arm for arm in arms if arm.rigged)}
        rigging = max(len(self.curriculum(arm).episodes) for arm in rigged)
        return rigging + self.settings.rollouts * len(self.bases)

    def lesson(self, arm: Arm, budget: int) -> Lesson:
        """Return an arm's lesson. What its rigging has cost is taken off the budget."""
        stacks, weights, paid, rigging = list[Stack](), list[float](), list[int](), 0
        if arm.rigged or arm is Arm.MIXED:
            rigged = self.curriculum(Arm.HARNESSED if arm is Arm.MIXED else arm)
            stacks = rigged.stacks + rigged.chains(self.settings.chains, self.sampler.seed)
            weights = [rigged.weight(stack) for stack in stacks]
            kept, rigging = {stack.hash for stack in stacks}, len(rigged.episodes)
            paid = [one.id for one in rigged.episodes if one.stack in kept]
        if arm in (Arm.ORIGINAL, Arm.MIXED):  # in a mix, the two halves weigh the same
            bases = [base for base in self.bases if base not in stacks]
            weights += [(sum(weights) or 1) / len(bases) for _ in bases]
            stacks += bases
        if arm is Arm.SOLUTIONS:
            stacks = self.curriculum(Arm.HARNESSED).helped
            weights, paid, budget = [1.0] * len(stacks), list(map(self._solved, stacks)), 0
        left = max(0, budget - rigging)
        return Lesson(arm, self.round, self._before(arm), stacks, weights, left, paid, rigging)

    def teach(self, arm: Arm, learner: Learner, budget: int) -> Learned:
        """Have an arm learn its lesson, and return what it then knows and has spent."""
        lesson = self.lesson(arm, budget)
        knowledge, training = (
            (NOTHING, 0) if arm is Arm.NONE else learner.learn(lesson, self.sampler)
        )
        return Learned(
            name=arm,
            round=self.round,
            learner=self.settings.by,
            stacks=tuple(store.stacks.save(self.db, stack) for stack in lesson.stacks),
            rigging=lesson.rigging,
            training=training,
            knowledge=knowledge,
        )

    def _before(self, arm: Arm) -> Knowledge:
        return store.arms.knowledge(self.db, store.arms.latest(self.db, arm, self.round - 1))

    def _rigged(self, arm: Arm) -> Curriculum:
        policy = self.sampler.knowing(self._before(arm)).policy.hash
        return Curriculum(self.db, arm, self.round, policy)

    def _solved(self, stack: Stack) -> int:
        """Return the id of the episode of a task's known solution, which is played once."""
        for one in store.episodes.played(
            self.db, store.stacks.save(self.db, stack), SOLUTION_POLICY
        ):
            return one.id
        actions = solution_of(stack, self.sampler.benchmarks) or []
        episode = play(stack, actions, self.sampler.benchmarks, max_steps=len(actions))
        return self.sampler.save(Rollout(episode, SOLUTION_POLICY), Purpose.TRAINING)
