"""Imitation: many small supervised updates on labelled episodes, the same number for each arm."""

import random
import shutil
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from pydantic import Field

from envlab import store
from envlab.core.digests import digest
from envlab.harness.files import Strict
from envlab.learners._weights import WeightLearner
from envlab.learners.imitation.demonstrations import Demonstration, Demonstrations
from envlab.learners.imitation.traces import labelled_traces
from envlab.loop.lesson import Lesson, deal
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import NOTHING, Arm, Knowledge
from envlab.store.imitations import Update

WARM_UP = 5  # updates
SAVE_SECONDS = 60
Batch = list[int]  # the episodes of one update


class ImitationSettings(Strict):
    learning_rate: float = Field(7e-4, gt=0, le=1)
    passes: int = Field(1, ge=1, le=1000)  # over a round's tasks
    batch: int = Field(1, ge=1, le=256)  # tasks in one update
    warm_start: int = Field(1, ge=0, le=1000)  # passes over the known solutions, before round 1


@dataclass(frozen=True)
class Updates:
    """The updates that lead from one LoRA to the next."""

    lesson: Lesson
    arm: Arm | None  # None for the start that all arms share
    batches: list[Batch]
    sampler: Sampler  # of the policy before them

    @property
    def name(self) -> str:
        return self.arm or "start"


class Imitation(WeightLearner):
    table = "imitation"
    Settings = ImitationSettings
    settings: ImitationSettings
    asks_teachers = True
    practises = False
    covers_every_task = True

    def learn(self, lesson: Lesson, sampler: Sampler) -> Knowledge:
        """Begin from the known solutions if the arm has no LoRA yet, then learn the lesson."""
        settings = self.settings
        if not lesson.before.lora and settings.warm_start:
            solutions = Demonstrations(lesson, sampler).of_solutions()
            batches = self._batches(lesson, solutions, [1.0] * len(solutions), settings.warm_start)
            sampler = sampler.knowing(self._train(Updates(lesson, None, batches, sampler)))
        demonstrations = Demonstrations(lesson, sampler).of_stacks()
        batches = self._batches(lesson, demonstrations, lesson.weights, settings.passes)
        return self._train(Updates(lesson, lesson.arm, batches, sampler))

    def idle_keys(self) -> dict[str, str]:
        if "grpo" in self.experiment.learn.learners:
            return {}
        why = "learn.by has no grpo, which this is for. Imitation has the table [imitation]"
        return {f"train.{key}": why for key in ("groups", "learning_rate", "advantage")}

    def _batches(
        self, lesson: Lesson, by_stack: list[list[Demonstration]], weights: list[float], passes: int
    ) -> list[Batch]:
        """Deal each pass, of one demonstration for each task, among the stacks that have some."""
        streams = [cycle(own) for own in by_stack if own]
        their_weights = [weight for weight, own in zip(weights, by_stack, strict=True) if own]
        quotas = deal(len(lesson.tasks), their_weights)
        rng = random.Random(seed_of(self.experiment.seed, lesson.round))
        order: list[Demonstration] = []
        for _ in range(passes):
            dealt: list[Demonstration] = []
            for stream, quota in zip(streams, quotas, strict=True):
                dealt += islice(stream, quota)
            order += rng.sample(dealt, len(dealt))
        size = self.settings.batch
        return [
            [episode for demonstration in order[start : start + size] for episode in demonstration]
            for start in range(0, len(order), size)
        ]

    def _train(self, run: Updates) -> Knowledge:
        """Return what the policy knows after a run. Its folder is named by all that it rests on."""
        if not run.batches:
            return run.sampler.knowledge
        db = run.sampler.db
        shape = self.experiment.train
        key = digest(
            store.meta.ID.get(db),
            run.sampler.policy.hash,
            self.settings.learning_rate,
            [shape.rank, shape.layers],
            run.batches,
        )
        folder = run.lesson.folder / f"{run.name}-{run.lesson.round}-{key[:8]}"
        result = folder / f"imitation-{len(run.batches)}.gguf"
        store.imitations.take_up(db, folder.name)
        if not result.exists():
            self._fit(run, result)
        return run.sampler.knowledge.model_copy(update={"lora": str(result)})

    def _fit(self, run: Updates, result: Path) -> None:
        """Train, going on from the last checkpoint, and write the LoRA to `result`."""
        db = run.sampler.db
        folder = result.parent
        total = len(run.batches)
        untaught = run.sampler.knowing(NOTHING)
        episodes = {episode for batch in run.batches for episode in batch}
        traces = {episode: labelled_traces(untaught, episode) for episode in episodes}

        lora = self.lora(run.lesson.bench.models, run.sampler.knowledge.lora)
        optimizer = lora.optimizer(self.settings.learning_rate)
        done = store.imitations.steps_done(db, folder.name)
        if (checkpoint := folder / f"checkpoint-{done}").is_dir():
            lora.load_checkpoint(checkpoint, optimizer)
        else:
            store.imitations.forget(db, folder.name)
            done = 0

        unsaved: list[Update] = []
        for step, batch in enumerate(run.batches[done:], done + 1):
            run.sampler.job.count(f"{run.name}: {{}} updates", step - 1, total)
            began = time.monotonic()
            labels = [trace for episode in batch for trace in traces[episode]]
            schedule = min(1, step / WARM_UP) * (1 - (step - 1) / total)
            optimizer.param_groups[0]["lr"] = self.settings.learning_rate * schedule
            loss = lora.imitate(optimizer, labels)
            seconds = time.monotonic() - began
            unsaved.append(Update(step=step, labels=len(labels), loss=loss, seconds=seconds))
            if step == total or sum(update.seconds for update in unsaved) > SAVE_SECONDS:
                with lora.checkpoint(folder / f"checkpoint-{step}", optimizer):
                    store.imitations.save(db, folder.name, run.arm, run.lesson.round, unsaved)
                unsaved = []
        lora.save(result)
        lora.close()
        shutil.rmtree(folder / f"checkpoint-{total}")
