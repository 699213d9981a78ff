"""Accepts a stack that a teacher wins. That win is the proof, and the policy does not play."""

from envlab import store
from envlab.core.errors import fault_of
from envlab.core.text import counted
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.loop.criterion import Criterion, Ruling
from envlab.loop.task_run import TaskRun
from envlab.rollout.runner import ThreadRunner
from envlab.store import Links, Proof, Report, Verdict


class TeacherWins(Criterion):
    asks_teachers = True

    def __str__(self) -> str:
        return "a stack from which a teacher wins"

    def check(self, stack: Stack, task: TaskRun) -> Report:
        """A Stage alone needs no check. Neither does a stack that the policy has just played."""
        if any(episode.stack == stack for episode in task.episodes.values()):
            return Report()
        if len(stack.components) == 1 and stack.components[0].kind == "stage":
            return Report()  # it may even be empty, for a mistake at the first step
        return super().check(stack, task)

    def judge(self, stack: Stack, task: TaskRun) -> Ruling:
        win = self._stored_win(stack, task) or self._new_win(stack, task)
        if win is None:
            return Ruling(Verdict.TOO_HARD, "No teacher wins from there.")
        detail = f"The teacher wins from there in {counted(len(win.steps), 'step')}."
        return Ruling(Verdict.ACCEPT, detail, proof=Proof(win.sent, win.seed))

    def check_recipe(self) -> None:
        if self.experiment.cluster:
            raise ValueError("a teacher goes without [cluster]")

    def _stored_win(self, stack: Stack, task: TaskRun) -> Episode | None:
        assert task.pending
        stored = store.episodes.of_candidate(task.db, task.pending.id, stack.hash)
        return store.episodes.load(task.db, stored[0].id) if stored else None

    def _new_win(self, stack: Stack, task: TaskRun) -> Episode | None:
        assert task.pending
        assert isinstance(task.sampler.runner, ThreadRunner)
        teachers = task.bench.teachers(task.iteration.control)
        seed = next((episode.seed for episode in task.episodes.values()), task.seed)
        known = next(iter(task.support.paths), [])
        with task.sampler.runner.core(stack):
            played = teachers.play(stack, seed, known)
        if played.episode.error:
            raise fault_of(played.episode)
        if played.episode.outcome != "won":
            return None
        teachers.save(played, Links(iteration=task.iteration.id, candidate=task.pending.id))
        return played.episode
