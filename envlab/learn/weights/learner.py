"""The GRPO learner. torch is imported only when there is something to train."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.game import Episode, begin
from envlab.learn.lesson import Lesson
from envlab.learn.settings import TrainSettings
from envlab.llm.files import Unquantised
from envlab.llm.reply import Trace
from envlab.rollout.policy import ModelPolicy, PolicySettings
from envlab.rollout.runner import turn_of
from envlab.rollout.sampler import Sampler
from envlab.store import NOTHING, Arm, Database, Knowledge

SOLUTION_PASSES = 3  # where solutions are all that an arm has, unless `warm_start` says more


def require(policy: PolicySettings) -> None:
    """Raise `InputError` if this policy cannot be trained here."""
    if not all(map(find_spec, ("torch", "transformers", "peft"))):
        raise InputError("Training is an extra. Run `make install`, or `pip install '.[train]'`.")
    if policy.url:
        raise InputError("A model behind a server cannot be trained. Leave policy.url out.")
    if not policy.temperature:
        raise InputError("At temperature 0 a group's rollouts are all alike. Raise it to train.")


@dataclass
class GrpoLearner:
    db: Database
    settings: TrainSettings
    policy: PolicySettings
    weights: Unquantised
    unload: Callable[[], None]  # frees the models

    def learn(self, lesson: Lesson, sampler: Sampler) -> tuple[Knowledge, int]:
        """Train for as many whole steps as the budget holds."""
        steps = (lesson.budget - (trials := self._trials(lesson))) // self.settings.episodes
        if not lesson.stacks or not (steps or self._passes(lesson)):
            return lesson.before, 0
        lora = self.train(lesson, steps, sampler)
        return Knowledge(lora=str(lora)), trials + steps * self.settings.episodes

    def train(self, lesson: Lesson, steps: int, sampler: Sampler) -> Path:
        """Return the LoRA after this many steps, going on from those that are done."""
        sampler = sampler.knowing(lesson.before)
        if not lesson.paid:
            quotas = zip(
                lesson.stacks, replace(lesson, budget=self._trials(lesson)).quotas, strict=True
            )
            paid = [
                n for stack, quota in quotas for n in sampler.practise(stack, quota, lesson.round)
            ]
            lesson = replace(lesson, paid=paid)
        store.episodes.require_training(self.db, lesson.paid)
        folder, done = (
            self._folder(lesson, sampler.policy.hash),
            partial(store.gradients.steps_done, self.db),
        )
        if done(folder.name) > steps and not (folder / f"step-{steps}.gguf").exists():
            folder = folder.with_name(f"{folder.name}-{steps}")  # a run cannot be wound back
        if (result := folder / f"step-{steps}.gguf").exists():
            return result
        from envlab.learn.weights.model import LoraModel
        from envlab.learn.weights.trainer import Trainer

        if not (folder / f"checkpoint-{done(folder.name)}").is_dir():  # it was deleted: begin anew
            store.gradients.forget(self.db, folder.name)
        folder.mkdir(parents=True, exist_ok=True)
        lora = LoraModel(self.weights, self.policy, self.settings, sampler.seed)
        if (start := folder / "step-0.gguf").exists():
            lora.load(start)
        else:
            if earlier := lesson.before.lora or self.policy.lora:
                lora.load(Path(earlier))
            if passes := self._passes(lesson):
                lora.imitate(_wins(lesson, sampler.knowing(NOTHING)), passes, sampler.job.say)
            lora.save(start)
        if steps:
            Trainer(folder, lesson, lora, sampler, self.unload).train(done(folder.name), steps)
        return lora.save(result)

    def _folder(self, lesson: Lesson, policy: str) -> Path:
        """Return a folder named by a hash of all that the run depends on, but its length."""
        paid = lesson.paid if self._passes(lesson) else []
        stacks = [stack.hash for stack in lesson.stacks]
        parts = repr((store.meta.ID.get(self.db), policy, self.settings, stacks, paid))
        name = f"{lesson.arm}-{lesson.round}-{hashlib.sha256(parts.encode()).hexdigest()[:8]}"
        return store.arms.loras(self.db) / name

    def _passes(self, lesson: Lesson) -> int:
        least = SOLUTION_PASSES if lesson.arm is Arm.SOLUTIONS else 0
        return max(self.settings.warm_start, least)

    def _trials(self, lesson: Lesson) -> int:
        """Return the episodes that an arm must play to have wins for its warm start."""
        if lesson.paid or not self.settings.warm_start:
            return 0
        return min(self.settings.group * len(lesson.stacks), lesson.budget // 2)


def _wins(lesson: Lesson, sampler: Sampler) -> list[list[Trace]]:
    """Return each distinct win, as the policy would have been asked for it."""
    policy, source, wins = sampler.policy, sampler.benchmarks, list[list[Trace]]()
    assert isinstance(policy, ModelPolicy)
    for one in store.episodes.distinct_wins(sampler.db, lesson.paid):
        win = store.episodes.load(sampler.db, one.id)
        wins.append([])
        with begin(Episode(win.stack, win.seed), source, len(win.steps)) as game:
            for action in win.sent:
                wins[-1].append(policy.trace(turn_of(game, source), action))
                game.step(action)
    return wins
