"""Imitation: many small supervised updates on labelled episodes, the same number for each arm."""

import hashlib
import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice
from math import ceil
from pathlib import Path

from envlab import store
from envlab.learn.demonstrations import Demonstration, Demonstrations
from envlab.learn.lesson import Lesson
from envlab.learn.settings import ImitationSettings
from envlab.learn.weights.base import Base
from envlab.learn.weights.traces import labelled_traces
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import NOTHING, Arm, Knowledge
from envlab.store.imitations import Update

WARM_UP = 5  # updates
SAVE_SECONDS = 60
Batch = list[int]  # the episodes of one update


@dataclass
class ImitationLearner:
    base: Base
    settings: ImitationSettings
    demonstrations: Callable[[Sampler], Demonstrations]

    def learn(self, lesson: Lesson, sampler: Sampler) -> tuple[Knowledge, int]:
        """Begin from the known solutions if the arm knows nothing yet, then learn the lesson."""
        known = lesson.before
        if not known.lora and self.settings.warm_start:
            start = replace(lesson, stacks=lesson.tasks, weights=[1.0] * len(lesson.tasks))
            found = self.demonstrations(sampler).of_solutions(start.stacks)
            batches = self._batches(start, found, self.settings.warm_start, sampler.seed)
            known = self._train(None, lesson.round, batches, sampler.knowing(known))
        sampler = sampler.knowing(known)
        found, played = self.demonstrations(sampler).of_lesson(lesson)
        batches = self._batches(lesson, found, self.settings.passes, sampler.seed)
        return self._train(lesson.arm, lesson.round, batches, sampler), played

    def _batches(
        self, lesson: Lesson, found: list[list[Demonstration]], passes: int, seed: int
    ) -> list[Batch]:
        """Deal each pass among the stacks that have demonstrations. Its size is the tasks'."""
        weights = [weight for weight, own in zip(lesson.weights, found, strict=True) if own]
        streams, rng = (
            [cycle(own) for own in found if own],
            random.Random(seed_of(seed, lesson.round)),
        )
        quotas, order = replace(lesson, weights=weights, budget=len(lesson.tasks)).quotas, []
        for _ in range(passes):
            dealt = [
                one for s, quota in zip(streams, quotas, strict=True) for one in islice(s, quota)
            ]
            order += rng.sample(dealt, len(dealt))
        size = self.settings.batch
        batches = (order[n * size : (n + 1) * size] for n in range(ceil(len(order) / size)))
        return [[episode for one in batch for episode in one] for batch in batches]

    def _train(
        self, arm: Arm | None, round: int, batches: list[Batch], sampler: Sampler
    ) -> Knowledge:
        """Return what the sampler's policy knows after one update on each batch."""
        if not batches:
            return sampler.knowledge
        db, shape = sampler.db, (self.base.settings.rank, self.base.settings.layers)
        parts = (
            store.meta.ID.get(db),
            sampler.policy.hash,
            self.settings.learning_rate,
            shape,
            batches,
        )
        name = f"{arm or 'start'}-{round}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:8]}"
        result = store.arms.loras(db) / name / f"imitation-{len(batches)}.gguf"
        store.imitations.take_up(db, name)
        if not result.exists():
            self._fit(result, arm, round, batches, sampler)
        return Knowledge(lora=str(result))

    def _fit(
        self, result: Path, arm: Arm | None, round: int, batches: list[Batch], sampler: Sampler
    ) -> None:
        """Train, going on from the last checkpoint, and write the LoRA to `result`."""
        db, folder, untaught = sampler.db, result.parent, sampler.knowing(NOTHING)
        traces = {n: labelled_traces(untaught, n) for n in {n for batch in batches for n in batch}}
        lora = self.base.lora(sampler.seed, sampler.knowledge.lora)
        optimizer, done = lora.optimizer(), store.imitations.steps_done(db, folder.name)
        if (checkpoint := folder / f"checkpoint-{done}").is_dir():
            lora.load_checkpoint(checkpoint, optimizer)
        else:
            store.imitations.forget(db, folder.name)
            done = 0
        unsaved: list[Update] = []
        for step, batch in enumerate(batches[done:], done + 1):
            sampler.job.count(f"{arm or 'start'}: {{}} updates", step - 1, len(batches))
            began, steps = time.monotonic(), [trace for n in batch for trace in traces[n]]
            schedule = min(1, step / WARM_UP) * (1 - (step - 1) / len(batches))
            optimizer.param_groups[0]["lr"] = self.settings.learning_rate * schedule
            loss = lora.imitate(optimizer, steps, temperature=1)
            seconds = time.monotonic() - began
            unsaved.append(Update(step=step, labels=len(steps), loss=loss, seconds=seconds))
            if sum(update.seconds for update in unsaved) > SAVE_SECONDS or step == len(batches):
                with lora.checkpoint(folder / f"checkpoint-{step}", optimizer):
                    store.imitations.save(db, folder.name, arm, round, unsaved)
                unsaved = []
        lora.save(result)
        lora.close()
        shutil.rmtree(folder / f"checkpoint-{len(batches)}")
