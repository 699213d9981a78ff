"""Gives each arm its lesson on an equal budget."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from envlab import store
from envlab.harness.stack import Stack
from envlab.learn.curriculum import Curriculum
from envlab.learn.demonstrations import solved
from envlab.learn.lesson import Learner, Lesson
from envlab.learn.settings import LearnSettings
from envlab.rollout.sampler import Sampler
from envlab.store import NOTHING, Arm, Knowledge
from envlab.store.arms import Learned


class Arms:
    """The arms in the session's current round, whose tasks are `bases`."""

    def __init__(self, settings: LearnSettings, bases: list[Stack], sampler: Sampler) -> None:
        self.db, self.settings, self.bases, self.sampler = sampler.db, settings, bases, sampler
        self.round, self.curriculum = store.iterations.current_round(self.db), cache(self._rigged)

    def budget(self, arms: Sequence[Arm]) -> int:
        """Return the episodes that each arm may spend, its rigging included."""
        rigged = {Arm.HARNESSED, *(arm for arm in arms if arm.rigged)}
        rigging = max(len(self.curriculum(arm).episodes) for arm in rigged)
        if self.settings.imitates:  # at least one episode a task
            rigging = max(rigging, len(self.bases))
        further = 0 if self.settings.by == "imitation" else self.settings.rollouts
        return rigging + further * len(self.bases)

    def lesson(self, arm: Arm, budget: int) -> Lesson:
        """Return an arm's lesson. What its rigging has cost is taken off the budget."""
        lesson = Lesson(arm, self.round, self._before(arm), [], [], budget, [], 0, self.bases)
        if arm is Arm.SOLUTIONS:
            stacks = self.bases if self.settings.imitates else self.curriculum(Arm.HARNESSED).helped
            paid = [] if self.settings.imitates else [solved(self.sampler, s) for s in stacks]
            return replace(lesson, stacks=stacks, weights=[1.0] * len(stacks), paid=paid, budget=0)
        if arm.rigged or arm is Arm.MIXED:
            lesson = self._with_rigged(lesson, Arm.HARNESSED if arm is Arm.MIXED else arm)
        if arm in (Arm.ORIGINAL, Arm.MIXED):
            return self._with_bare(lesson, 0.5)
        if lesson.stacks and self.settings.bare:
            return self._with_bare(lesson, self.settings.bare)
        return lesson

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

    def _with_rigged(self, lesson: Lesson, arm: Arm) -> Lesson:
        rigged = self.curriculum(arm)
        stacks = rigged.stacks + rigged.chains(self.settings.chains, self.sampler.seed)
        kept, rigging = {stack.hash for stack in stacks}, len(rigged.episodes)
        paid = [one.id for one in rigged.episodes if one.stack in kept]
        return replace(
            lesson,
            stacks=stacks,
            weights=[rigged.weight(stack) for stack in stacks],
            budget=max(0, lesson.budget - rigging),
            paid=list(dict.fromkeys(chain(paid, *rigged.labelled.values()))),
            rigging=rigging,
            labelled=rigged.labelled,
            variants=rigged.variants() if self.settings.adaptive else {},
        )

    def _with_bare(self, lesson: Lesson, share: float) -> Lesson:
        """Add the bare tasks that the lesson lacks, with this share of its weight."""
        bases = [base for base in self.bases if base not in lesson.stacks]
        weight = (sum(lesson.weights) or 1) * share / (1 - share)
        weights = lesson.weights + [weight / len(bases) for _ in bases]
        return replace(lesson, stacks=lesson.stacks + bases, weights=weights)
