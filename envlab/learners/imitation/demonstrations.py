"""Labelled episodes for imitation: a teacher's, the policy's own wins, or known solutions."""

from dataclasses import dataclass

from envlab import store
from envlab.harness.game import Episode, Game, in_order, run
from envlab.harness.stack import Stack
from envlab.loop.arms import solved
from envlab.loop.lesson import Lesson, deal
from envlab.loop.teaching import label_of
from envlab.rollout.parallel import each
from envlab.rollout.sampler import Sampler
from envlab.store import Label

Demonstration = list[int]  # episodes that share their start, and so go into one update


@dataclass
class Demonstrations:
    lesson: Lesson
    sampler: Sampler  # of the policy that is to learn

    def of_solutions(self) -> list[list[Demonstration]]:
        """Return the known solution of each of the round's tasks, where one may be used."""
        return each(
            self._solution,
            self.lesson.tasks,
            width=self.lesson.bench.width(),
            job=self.sampler.job,
            said="{} tasks checked for a known solution",
        )

    def of_stacks(self) -> list[list[Demonstration]]:
        """Return the demonstrations of each of the lesson's stacks."""
        lesson = self.lesson
        updates = deal(len(lesson.tasks), lesson.weights)  # in one pass
        unlabelled = [stack for stack in lesson.stacks if stack.hash not in lesson.labelled]
        if tasks := [stack.bare() for stack in unlabelled if stack.components]:
            for warning in lesson.bench.teachers(lesson.arm.control).study(tasks):
                self.sampler.job.say(warning)
        return each(
            lambda index: self._of_stack(lesson.stacks[index], updates[index]),
            range(len(lesson.stacks)),
            width=lesson.bench.width(),
            job=self.sampler.job,
            said=f"{lesson.arm}: {{}} tasks gathered",
        )

    def _of_stack(self, stack: Stack, updates: int) -> list[Demonstration]:
        if stack.hash in self.lesson.labelled:
            return [self.lesson.labelled[stack.hash]]
        if stack.components and (taught := self._by_teachers(stack, max(1, updates))):
            return taught
        if own := self._wins_among(self.lesson.practise(stack, self.sampler)):
            return own
        return [] if stack.components else self._solution(stack)

    def _solution(self, stack: Stack) -> list[Demonstration]:
        if not self.lesson.bench.experiment.rigger.use_solutions:
            return []
        return self._wins_among([solved(self.sampler, stack)])

    def _by_teachers(self, stack: Stack, count: int) -> list[Demonstration]:
        lesson = self.lesson
        teachers = lesson.bench.knowing(self.sampler.knowledge).teachers(lesson.arm.control)
        return [[win] for win in teachers.wins(stack, count, lesson.round)]

    def _wins_among(self, episodes: list[int]) -> list[Demonstration]:
        wins = store.episodes.distinct_wins(self.sampler.db, episodes)
        for win in wins:
            if not store.labels.of_episode(self.sampler.db, win.id):
                store.labels.save(self.sampler.db, win.id, self._own_labels(win.id))
        return [[win.id] for win in wins]

    def _own_labels(self, number: int) -> list[Label]:
        """Replay a win, and label it with those of its own actions that did something."""
        win = store.episodes.load(self.sampler.db, number)
        labels = []

        def label(game: Game) -> None:
            step = win.steps[len(game.episode.steps)]
            if not step.refused:
                labels.append(label_of(game, step.sent))

        run(
            Episode(win.stack, win.seed),
            self.sampler.benchmarks,
            in_order(win.sent),
            max_steps=len(win.steps),
            observers=[label] if win.steps else [],
            verify=False,
        )
        return labels
