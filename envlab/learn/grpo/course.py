"""One arm's training in one round: its folder, its steps, and their record in the session."""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envlab.core.errors import EnvlabError
from envlab.core.rate import Rate
from envlab.learn.grpo.student import Student
from envlab.learn.grpo.trainer import Trainer
from envlab.learn.lesson import Lesson
from envlab.rigger.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store.database import Database
from envlab.store.episodes import Rollout, save_rollout, save_stack


@dataclass
class Course:
    db: Database
    folder: Path
    lesson: Lesson
    student: Student
    sampler: Callable[[Path], Sampler]  # that samples with this LoRA, unquantised
    unload: Callable[[], None]
    say: Callable[[str], None]

    def train(self, done: int, steps: int) -> None:
        """From the checkpoint of step `done`. A later one may be half written."""
        kept = self.folder / f"checkpoint-{done}"
        for stale in set(self.folder.glob("checkpoint-*")) - {kept}:
            shutil.rmtree(stale)
        self._steps, self._began = steps, time.monotonic()
        settings = self.student.settings
        trainer = Trainer(self.student, settings, self.folder, steps, self._play, self._record)
        trainer.train(resume_from_checkpoint=str(kept) if done else None)

    def _play(self, step: int) -> list[Rollout]:
        lesson, settings, rollouts = self.lesson, self.student.settings, list[Rollout]()
        rng = random.Random(seed_of(self.student.seed, lesson.round, step))
        sampling = self.student.save(self.folder / f"sampling-{step}.gguf")
        try:
            sampler = self.sampler(sampling)
            for stack in rng.choices(lesson.stacks, lesson.weights, k=settings.groups):
                save_stack(self.db, stack)
                for rollout in sampler.play(stack, rng.sample(range(2**31), settings.group)):
                    self._keep(sampler, rollout)
                    rollouts.append(rollout)
        finally:
            self.unload()  # the gradients need the memory
            sampling.unlink()
        if all(rollout.episode.error for rollout in rollouts):
            raise EnvlabError(f"Every episode of step {step} failed: {rollouts[0].episode.error}")
        return rollouts

    def _keep(self, sampler: Sampler, rollout: Rollout) -> None:
        """Once, though a step that was interrupted is played again."""
        stack, seed = rollout.episode.stack, rollout.episode.seed
        sql = "SELECT 1 FROM episode WHERE stack = ? AND policy = ? AND seed = ?"
        if not self.db.rows(sql, stack.hash, rollout.policy, seed):
            task = sampler.benchmarks.task(stack.benchmark, stack.task)
            save_rollout(self.db, rollout, task, "training")

    def _record(self, step: int, rollouts: list[Rollout], loss: float) -> None:
        size, outcomes = self.student.settings.group, [r.episode.outcome for r in rollouts]
        groups = [Rate.of(outcomes[n : n + size]) for n in range(0, len(outcomes), size)]
        useful, rate = sum(0 < group.wins < group.n for group in groups), Rate.of(outcomes)
        names = {"run": self.folder.name, "arm": self.lesson.arm, "round": self.lesson.round}
        seconds, self._began = time.monotonic() - self._began, time.monotonic()
        figures = {"groups": len(groups), "useful": useful, "loss": loss, "seconds": seconds}
        self.db.insert("gradient", step=step, **names, **vars(rate), **figures)
        self.say(
            f"{self.lesson.arm}: step {step} of {self._steps} won {rate}; "
            f"{useful} of {len(groups)} groups gave a gradient"
        )
