"""One arm's training in one round: its folder, its steps, and their record in the session."""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envlab import store
from envlab.core.errors import EnvlabError
from envlab.core.rate import Rate
from envlab.learn.lesson import Lesson
from envlab.learn.weights.model import LoraModel
from envlab.learn.weights.trainer import Trainer
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Knowledge, Purpose, Rollout
from envlab.store.gradients import Gradient


@dataclass
class TrainingRun:
    folder: Path
    lesson: Lesson
    lora: LoraModel
    sampler: Sampler
    unload: Callable[[], None]  # frees the models

    def train(self, done: int, steps: int) -> None:
        """From the checkpoint of step `done`. A later one may be half written."""
        kept = self.folder / f"checkpoint-{done}"
        for stale in set(self.folder.glob("checkpoint-*")) - {kept}:
            shutil.rmtree(stale)
        self._steps, self._began = steps, time.monotonic()
        settings = self.lora.settings
        trainer = Trainer(self.lora, settings, self.folder, steps, self._play, self._record)
        trainer.train(resume_from_checkpoint=str(kept) if done else None)

    def _play(self, step: int) -> list[Rollout]:
        lesson, settings, rollouts = self.lesson, self.lora.settings, list[Rollout]()
        rng = random.Random(seed_of(self.lora.seed, lesson.round, step))
        sampling = self.lora.save(self.folder / f"sampling-{step}.gguf")
        try:
            sampler = self.sampler.knowing(
                Knowledge(lora=str(sampling), unquantised=str(self.lora.base))
            )
            for stack in rng.choices(lesson.stacks, lesson.weights, k=settings.groups):
                store.stacks.save(sampler.db, stack)
                stored = {one.seed for one in sampler.played(stack)}  # by an interrupted step
                for rollout in sampler.play(stack, rng.sample(range(2**31), settings.group)):
                    if rollout.episode.seed not in stored:
                        sampler.save(rollout, Purpose.TRAINING)
                    rollouts.append(rollout)
        finally:
            self.unload()  # the gradients need the memory
            sampling.unlink()
        if all(rollout.episode.error for rollout in rollouts):
            raise EnvlabError(f"Every episode of step {step} failed: {rollouts[0].episode.error}")
        return rollouts

    def _record(self, step: int, rollouts: list[Rollout], loss: float) -> None:
        size, outcomes = self.lora.settings.group, [r.episode.outcome for r in rollouts]
        groups = [Rate.of(outcomes[n : n + size]) for n in range(0, len(outcomes), size)]
        useful, rate = sum(0 < group.wins < group.n for group in groups), Rate.of(outcomes)
        seconds, self._began = time.monotonic() - self._began, time.monotonic()
        arm, round = self.lesson.arm, self.lesson.round
        counts = {**vars(rate), "groups": len(groups), "useful": useful}
        gradient = Gradient(arm=arm, round=round, step=step, loss=loss, **counts)
        store.gradients.save(self.sampler.db, self.folder.name, gradient, seconds)
        self.sampler.job.say(
            f"{self.lesson.arm}: step {step} of {self._steps} won {rate}; "
            f"{useful} of {len(groups)} groups gave a gradient"
        )
