"""The arms of a round: what each one learns from, on an equal budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.game import play
from envlab.harness.stack import Stack
from envlab.loop.curriculum import Curriculum
from envlab.loop.learner import Learner
from envlab.loop.lesson import Lesson
from envlab.loop.parts import Parts
from envlab.loop.probes import solution_of
from envlab.loop.workbench import Workbench
from envlab.rollout.parallel import each
from envlab.rollout.sampler import Sampler
from envlab.store import Arm, Knowledge, Purpose, Rollout
from envlab.store.arms import Learned
from envlab.store.episodes import SOLUTION_POLICY


@dataclass(frozen=True)
class Material:
    """What an arm learns from."""

    stacks_of: Arm | None = None  # the arm whose rigging gives it stacks
    bare: float | None = None  # the share of bare tasks. By default, `learn.bare` beside any stacks
    solutions: bool = False  # known solutions, in place of any play
    demonstrated: bool = False  # the teachers' own episodes, in place of any play


MATERIALS = {
    Arm.NONE: Material(),
    Arm.ORIGINAL: Material(bare=0.5),
    Arm.HARNESSED: Material(stacks_of=Arm.HARNESSED),
    Arm.MIXED: Material(stacks_of=Arm.HARNESSED, bare=0.5),
    Arm.SOLUTIONS: Material(solutions=True),
    Arm.BACKPLAY: Material(stacks_of=Arm.BACKPLAY),
    Arm.RANDOM: Material(stacks_of=Arm.RANDOM),
    Arm.UNSTAGED: Material(demonstrated=True),
    Arm.IMPORTED: Material(),
}


class Arms:
    """The arms in the session's current round.

    `practice` is the episodes for each learner that practises. By default, that is
    `learn.rollouts` for each task.
    """

    def __init__(self, bench: Workbench, parts: Parts, practice: int | None = None) -> None:
        self.bench = bench
        self.parts = parts
        self.db = bench.db
        self.settings = bench.experiment.learn
        self.round = store.iterations.current_round(self.db)
        self.practice = self.settings.rollouts * len(self.tasks) if practice is None else practice
        self._curricula: dict[Arm, Curriculum] = {}

    @cached_property
    def tasks(self) -> list[Stack]:
        """The round's tasks. Every arm also gets those of the stacks that a person has brought."""
        experiment = self.bench.experiment
        own = experiment.round_tasks(self.bench.sampler.benchmarks, self.round)
        tasks = {stack.hash: stack for stack in map(experiment.bare, own)}
        for iteration in store.iterations.every(self.db):
            if iteration.imported and iteration.approved and iteration.base not in tasks:
                tasks[iteration.base] = store.stacks.load(self.db, iteration.base)
        return list(tasks.values())

    def taking_part(self) -> list[Arm]:
        """Return the recipe's arms, and those that the session calls for."""
        named = set(self.bench.experiment.eval.named)
        if Arm.HARNESSED in named:
            took_part = store.arms.latest(self.db, Arm.SOLUTIONS, self.round - 1)
            if took_part or self.curriculum(Arm.HARNESSED).helped:
                named.add(Arm.SOLUTIONS)
        reads_skills = any(learner.reads_skills for learner in self.parts.learners)
        if reads_skills and store.skills.every(self.db, Arm.IMPORTED):
            named.add(Arm.IMPORTED)
        return [arm for arm in Arm if arm in named]

    def curriculum(self, arm: Arm) -> Curriculum:
        """Return what a rigged arm's rigging has given it in this round."""
        if arm not in self._curricula:
            policy = self.bench.sampler.knowing(self._before(arm)).policy.hash
            self._curricula[arm] = Curriculum(self.db, arm, self.round, policy)
        return self._curricula[arm]

    def budget(self, arms: Sequence[Arm]) -> int:
        """Return the episodes that each of these arms may spend, its rigging included."""
        rigged = filter(None, (MATERIALS[arm].stacks_of for arm in arms))
        budget = max((len(self.curriculum(arm).episodes) for arm in rigged), default=0)
        if self._covers_every_task:
            budget = max(budget, len(self.tasks))
        practising = sum(learner.practises for learner in self.parts.learners)
        return budget + practising * self.practice

    def shares(self, budget: int) -> list[tuple[Learner, int]]:
        """Return the learners in order, each with its part of what an arm has left to spend.

        A later learner gets its practice, and is left out if there is none. The first has the rest.
        """
        first, *later = self.parts.learners
        shares = []
        for learner in later:
            share = min(budget, self.practice) if learner.practises else 0
            budget -= share
            if share or not learner.practises:
                shares.append((learner, share))
        return [(first, budget), *shares]

    def lesson(self, arm: Arm, budget: int) -> Lesson:
        """Return an arm's lesson. What its rigging has cost is taken off the budget."""
        material = MATERIALS[arm]
        lesson = Lesson(
            bench=self.bench,
            arm=arm,
            round=self.round,
            before=self._before(arm),
            tasks=self.tasks,
            budget=budget,
        )
        if material.solutions:
            return self._with_solutions(lesson)
        if material.demonstrated:
            return self._with_demonstrations(lesson)
        if material.stacks_of:
            lesson = self._with_stacks(lesson, self.curriculum(material.stacks_of))
        if material.bare:
            return self._with_bare(lesson, material.bare)
        if lesson.stacks and self.settings.bare:
            return self._with_bare(lesson, self.settings.bare)
        return lesson

    def record(self, lesson: Lesson, knowledge: Knowledge) -> Learned:
        """Return what is stored of an arm that has learned its lesson."""
        if knowledge.lora and not Path(knowledge.lora).is_relative_to(lesson.folder):
            raise InputError(f"A learner must keep its LoRA inside {lesson.folder}.")
        if knowledge.skills:
            knowledge = knowledge.model_copy(update={"settings": self.bench.experiment.skills})
        return Learned(
            name=lesson.arm,
            round=self.round,
            learner="+".join(learner.name for learner in self.parts.learners),
            stacks=tuple(store.stacks.save(self.db, stack) for stack in lesson.stacks),
            rigging=lesson.rigging,
            training=lesson.spent.total,
            knowledge=knowledge,
        )

    @property
    def _covers_every_task(self) -> bool:
        return any(learner.covers_every_task for learner in self.parts.learners)

    def _before(self, arm: Arm) -> Knowledge:
        return store.arms.knowledge(self.db, store.arms.latest(self.db, arm, self.round - 1))

    def _with_solutions(self, lesson: Lesson) -> Lesson:
        """Give it the solutions that the Stages drew on, or else every task."""
        if self._covers_every_task:
            stacks = self.tasks
            paid = []
        else:
            stacks = self.curriculum(Arm.HARNESSED).helped
            paid = [solved(self.bench.sampler, stack) for stack in stacks]
        return replace(lesson, stacks=stacks, weights=[1.0] * len(stacks), paid=paid, budget=0)

    def _with_demonstrations(self, lesson: Lesson) -> Lesson:
        """Give it each task as the teachers play it from its start, where they win."""
        bench = self.bench.knowing(lesson.before)
        teachers = bench.teachers(None)
        for warning in teachers.study(self.tasks):
            bench.sampler.job.say(warning)
        wins = each(
            lambda task: teachers.wins(task, 1, self.round),
            self.tasks,
            width=bench.width(),
            job=bench.sampler.job,
            said=f"{lesson.arm}: {{}} tasks shown",
        )
        shown = {task.hash: own for task, own in zip(self.tasks, wins, strict=True) if own}
        return replace(
            lesson,
            stacks=[task for task in self.tasks if task.hash in shown],
            weights=[1.0] * len(shown),
            budget=0,
            paid=[episode for own in wins for episode in own],
            labelled=shown,
        )

    def _with_stacks(self, lesson: Lesson, curriculum: Curriculum) -> Lesson:
        chains = curriculum.chains(self.settings.chains, self.bench.sampler.seed)
        stacks = curriculum.stacks + chains
        hashes = {stack.hash for stack in stacks}
        paid = [episode.id for episode in curriculum.episodes if episode.stack in hashes]
        for labelled in curriculum.labelled.values():
            paid += labelled
        rigging = len(curriculum.episodes)
        return replace(
            lesson,
            stacks=stacks,
            weights=[curriculum.weight(stack) for stack in stacks],
            budget=max(0, lesson.budget - rigging),
            paid=list(dict.fromkeys(paid)),
            rigging=rigging,
            labelled=curriculum.labelled,
            variants=curriculum.variants() if self.settings.adaptive else {},
        )

    def _with_bare(self, lesson: Lesson, share: float) -> Lesson:
        """Add the bare tasks that the lesson lacks, with this share of its weight."""
        lacking = [task for task in self.tasks if task not in lesson.stacks]
        weight = (sum(lesson.weights) or 1) * share / (1 - share)
        weights = lesson.weights + [weight / len(lacking) for _ in lacking]
        return replace(lesson, stacks=lesson.stacks + lacking, weights=weights)


def solved(sampler: Sampler, stack: Stack) -> int:
    """Return the id of the episode of a task's known solution, which is played once."""
    key = store.stacks.save(sampler.db, stack)
    if stored := store.episodes.played(sampler.db, key, SOLUTION_POLICY):
        return stored[0].id
    actions = solution_of(stack, sampler.benchmarks) or []
    episode = play(stack, actions, sampler.benchmarks, max_steps=len(actions))
    return sampler.save(Rollout(episode, policy=SOLUTION_POLICY), Purpose.TRAINING)
