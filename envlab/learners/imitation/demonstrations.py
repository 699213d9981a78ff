"""Labelled episodes for imitation: a teacher's, the policy's own wins, or known solutions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from envlab import store
from envlab.harness.game import Episode, begin, blamed, play
from envlab.harness.stack import Stack
from envlab.learn.lesson import Lesson
from envlab.learn.parallel import each
from envlab.rigger.probes import solution_of
from envlab.rigger.teacher import Teacher, label_of
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Arm, Links, Purpose, Rollout
from envlab.store.episodes import SOLUTION_POLICY, TEACHER_POLICY

Demonstration = list[int]  # episodes that share their start, and so go into one update


@dataclass
class Demonstrations:
    """`sampler` plays the policy that is to learn."""

    sampler: Sampler
    teacher: Callable[[Sampler, Arm | None], Teacher]
    use_solutions: bool
    width: int  # tasks at once

    def of_solutions(self, stacks: list[Stack]) -> list[list[Demonstration]]:
        """Return each bare task's known solution, if it has one and it may be used."""
        if not self.use_solutions:
            return [[] for _ in stacks]
        return each(self._solution, stacks, self.width, self.sampler.job, "{} known solutions read")

    def of_lesson(self, lesson: Lesson) -> tuple[list[list[Demonstration]], int]:
        """Return each stack's demonstrations, and how many episodes the policy played for them."""

        def gather(item: tuple[Stack, int, int]) -> tuple[list[Demonstration], int]:
            stack, quota, updates = item
            if stack.hash in lesson.labelled:
                return [lesson.labelled[stack.hash]], 0
            if stack.components and (taught := self._taught(lesson, stack, max(1, updates))):
                return taught, 0
            played = self.sampler.practise(stack, quota, lesson.round)
            own = store.episodes.by_length(self.sampler.db, stack.hash, lesson.paid + played)
            wins = store.episodes.distinct_wins(self.sampler.db, [one.id for one in own])
            found = [[self._labelled(win.id)] for win in wins]
            return found or ([] if stack.components else self._solution(stack)), len(played)

        updates = replace(lesson, budget=len(lesson.tasks)).quotas  # of one pass
        items = list(zip(lesson.stacks, lesson.quotas, updates, strict=True))
        said = f"{lesson.arm}: {{}} tasks gathered"
        found = each(gather, items, self.width, self.sampler.job, said)
        return [one for one, _ in found], sum(played for _, played in found)

    def _solution(self, stack: Stack) -> list[Demonstration]:
        ids = [solved(self.sampler, stack)] if self.use_solutions else []
        return [[self._labelled(w.id)] for w in store.episodes.distinct_wins(self.sampler.db, ids)]

    def _taught(self, lesson: Lesson, stack: Stack, count: int) -> list[Demonstration]:
        """Return the teacher's wins in this many episodes, which differ if a Contract is random."""
        sampler, db = self.sampler, self.sampler.db
        teacher, key = self.teacher(sampler, lesson.arm.control), store.stacks.save(db, stack)
        stored = {one.seed: one.id for one in store.episodes.played(db, key, TEACHER_POLICY)}
        seeds = [seed_of(sampler.seed, key, lesson.round, n) for n in range(count)]
        for seed in (seed for seed in seeds if seed not in stored):
            episode, labels = teacher.play(stack, seed)
            if episode.outcome != "won":
                continue
            with db.transaction():
                rollout, links = Rollout(episode, TEACHER_POLICY), Links(round=lesson.round)
                stored[seed] = sampler.save(rollout, Purpose.TRAINING, links)
                store.labels.save(db, stored[seed], labels)
        return [[stored[seed]] for seed in seeds if seed in stored]

    def _labelled(self, number: int) -> int:
        """Label a win with those of its own actions that did something, and return its id."""
        db = self.sampler.db
        if not store.labels.of_episode(db, number):
            win, labels = store.episodes.load(db, number), []
            again = Episode(win.stack, win.seed)
            with blamed(again), begin(again, self.sampler.benchmarks, len(win.steps)) as game:
                for step in win.steps:
                    if not step.refused:
                        labels.append(label_of(game, step.sent))
                    game.step(step.sent)
            store.labels.save(db, number, labels)
        return number


def solved(sampler: Sampler, stack: Stack) -> int:
    """Return the id of the episode of a task's known solution, which is played once."""
    key = store.stacks.save(sampler.db, stack)
    for one in store.episodes.played(sampler.db, key, SOLUTION_POLICY):
        return one.id
    actions = solution_of(stack, sampler.benchmarks) or []
    episode = play(stack, actions, sampler.benchmarks, max_steps=len(actions))
    return sampler.save(Rollout(episode, SOLUTION_POLICY), Purpose.TRAINING)
