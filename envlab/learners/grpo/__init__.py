"""The GRPO learner: finds an arm's run, gives it a warm start, and trains what is left of it."""

import random
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envlab import store
from envlab.core.digests import digest
from envlab.learn.lesson import Lesson
from envlab.learn.weights.base import Base
from envlab.learn.weights.imitation import ImitationLearner
from envlab.learn.weights.traces import replayed_traces
from envlab.rollout.sampler import Sampler
from envlab.store import NOTHING, Arm, Knowledge

if TYPE_CHECKING:
    from envlab.learn.weights.model import LoraModel

SOLUTION_PASSES = 3  # where solutions are all that an arm has, unless `warm_start` says more
WARM_BATCH = 4  # episodes


class GrpoLearner:
    """With `by_step`, each step also has an advantage of its own."""

    def __init__(self, base: Base, by_step: bool) -> None:
        self.base, self.settings, self.by_step = base, base.settings, by_step

    def learn(self, lesson: Lesson, sampler: Sampler) -> tuple[Knowledge, int]:
        """Train for as many whole steps as the budget holds."""
        steps = (lesson.budget - (trials := self._trials(lesson))) // self.settings.episodes
        if not lesson.stacks or not (steps or self._passes(lesson)):
            return lesson.before, 0
        lora = self.train(lesson, steps, sampler)
        return Knowledge(lora=str(lora)), trials + steps * self.settings.episodes

    def train(self, lesson: Lesson, steps: int, sampler: Sampler) -> Path:
        """Return the LoRA after this many steps, going on from those that are done."""
        sampler, db = sampler.knowing(lesson.before), sampler.db
        if not lesson.paid:
            quotas = replace(lesson, budget=self._trials(lesson)).quotas
            played = map(partial(sampler.practise, round=lesson.round), lesson.stacks, quotas)
            lesson = replace(lesson, paid=[number for own in played for number in own])
        store.episodes.require_training(db, lesson.paid)
        folder, done = self._folder(lesson, sampler), partial(store.gradients.steps_done, db)
        if done(folder.name) > steps and not (folder / f"step-{steps}.gguf").exists():
            folder = folder.with_name(f"{folder.name}-{steps}")  # a run cannot be wound back
        store.gradients.take_up(db, folder.name)
        if (result := folder / f"step-{steps}.gguf").exists():
            return result
        from envlab.learn.weights.trainer import Trainer

        if not (folder / f"checkpoint-{done(folder.name)}").is_dir():  # it was deleted: begin anew
            store.gradients.forget(db, folder.name)
        folder.mkdir(parents=True, exist_ok=True)
        if (start := folder / "step-0.gguf").exists():
            lora = self.base.lora(sampler.seed, str(start))
        else:
            lora = self.base.lora(sampler.seed, lesson.before.lora)
            self._warm_start(lora, lesson, sampler.knowing(NOTHING))
            lora.save(start)
        if steps:
            trainer = Trainer(folder, lesson, lora, sampler, self.base.unload, self.by_step)
            trainer.train(done(folder.name), steps)
        lora.save(result)
        lora.close()
        return result

    def _warm_start(self, lora: "LoraModel", lesson: Lesson, sampler: Sampler) -> None:
        """Make supervised passes over the distinct wins that the lesson has paid for."""
        passes, optimizer, rng = self._passes(lesson), lora.optimizer(), random.Random(lora.seed)
        found = store.episodes.distinct_wins(sampler.db, lesson.paid) if passes else []
        with lora.paused():
            wins = [replayed_traces(sampler, one.id) for one in found]
            self.base.unload()
        for done in range(passes):
            sampler.job.count(f"Warm start on {len(wins)} wins: {{}} passes", done, passes)
            order = rng.sample(wins, len(wins))
            for start in range(0, len(order), WARM_BATCH):
                traces = [trace for win in order[start : start + WARM_BATCH] for trace in win]
                lora.imitate(optimizer, traces, lora.temperature)

    def _folder(self, lesson: Lesson, sampler: Sampler) -> Path:
        """Return a folder named by a hash of all that the run depends on, but its length."""
        paid = lesson.paid if self._passes(lesson) else []
        key = digest(
            store.meta.ID.get(sampler.db),
            sampler.policy.hash,
            self.settings.model_dump(exclude={"advantage"}),
            self.by_step,
            [(stack.hash, sampler.version(stack)) for stack in lesson.stacks],
            lesson.weights,
            bool(lesson.variants),
            paid,
        )
        name = f"{lesson.arm}-{lesson.round}-{key[:8]}"
        return store.arms.loras(sampler.db) / name

    def _passes(self, lesson: Lesson) -> int:
        least = SOLUTION_PASSES if lesson.arm is Arm.SOLUTIONS else 0
        return max(self.settings.warm_start, least)

    def _trials(self, lesson: Lesson) -> int:
        """Return the episodes that an arm must play to have wins for its warm start."""
        if lesson.paid or not self.settings.warm_start:
            return 0
        return min(self.settings.group * len(lesson.stacks), lesson.budget // 2)


@dataclass
class ImitationThenGrpo:
    """GRPO gets `rollouts` episodes a task, and imitation the rest of the budget."""

    imitation: ImitationLearner
    grpo: GrpoLearner
    rollouts: int

    def learn(self, lesson: Lesson, sampler: Sampler) -> tuple[Knowledge, int]:
        """Return the LoRA after both, and the episodes that both played."""
        further = min(lesson.budget, self.rollouts * len(lesson.tasks))
        known, played = self.imitation.learn(
            replace(lesson, budget=lesson.budget - further), sampler
        )
        if not further:
            return known, played
        known, more = self.grpo.learn(replace(lesson, before=known, budget=further), sampler)
        return known, played + more
