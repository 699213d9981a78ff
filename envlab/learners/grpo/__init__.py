"""GRPO: the policy plays groups of episodes, and is moved towards the better ones of each."""

from dataclasses import replace
from pathlib import Path

from envlab import store
from envlab.core.digests import digest
from envlab.core.errors import Cancelled, InputError
from envlab.learners._weights import WeightLearner
from envlab.learners.grpo.settings import TrainSettings
from envlab.learners.imitation import Imitation, ImitationSettings
from envlab.loop.lesson import Lesson
from envlab.rollout.sampler import Sampler
from envlab.store import Arm, Knowledge

SOLUTION_PASSES = 3


class Grpo(WeightLearner):
    table = "train"
    Settings = TrainSettings
    settings: TrainSettings

    @property
    def by_step(self) -> bool:
        """Whether each step of an episode also has an advantage of its own."""
        if self.settings.advantage:
            return self.settings.advantage == "step"
        return "imitation" in self.experiment.learn.learners

    def learn(self, lesson: Lesson, sampler: Sampler) -> Knowledge:
        """Train for as many whole steps as the budget holds, going on from those that are done."""
        if lesson.arm is Arm.SOLUTIONS:
            return self._imitate(lesson, sampler)
        steps = lesson.budget // self.settings.episodes
        if not lesson.stacks or not steps:
            return lesson.before
        lesson.spent.further += steps * self.settings.episodes
        folder = self._folder(lesson, sampler, steps)
        result = folder / f"step-{steps}.gguf"
        store.gradients.take_up(sampler.db, folder.name)
        if not result.exists():
            self._train(lesson, sampler, steps, result)
        return lesson.before.model_copy(update={"lora": str(result)})

    def require_trainable(self) -> None:
        super().require_trainable()
        if not self.experiment.policy.temperature:
            raise InputError(
                "At temperature 0 a group's rollouts are all alike. Raise it to train."
            )

    def _train(self, lesson: Lesson, sampler: Sampler, steps: int, result: Path) -> None:
        from envlab.learners.grpo.trainer import Trainer

        folder = result.parent
        done = store.gradients.steps_done(sampler.db, folder.name)
        if not (folder / f"checkpoint-{done}").is_dir():  # it was deleted, so begin anew
            store.gradients.forget(sampler.db, folder.name)
            done = 0
        folder.mkdir(parents=True, exist_ok=True)
        with self.lora(lesson.bench.models, lesson.before.lora) as lora:
            trainer = Trainer(folder, lesson, lora, sampler, self.settings, self.by_step)
            try:
                trainer.train(done, steps)
            except Cancelled:
                if done := store.gradients.steps_done(sampler.db, folder.name):
                    lora.save(folder / f"step-{done}.gguf")
                raise
            lora.save(result)

    def _imitate(self, lesson: Lesson, sampler: Sampler) -> Knowledge:
        """An arm that has only known solutions plays nothing, so it imitates them."""
        settings = ImitationSettings(passes=SOLUTION_PASSES, warm_start=0)
        imitation = Imitation("imitation", settings, self.experiment)
        return imitation.learn(replace(lesson, tasks=lesson.stacks), sampler)

    def _folder(self, lesson: Lesson, sampler: Sampler, steps: int) -> Path:
        """Return a folder that is named by all that the run rests on, but its length."""
        key = digest(
            store.meta.ID.get(sampler.db),
            sampler.policy.hash,
            self.settings.model_dump(exclude={"advantage"}),
            self.by_step,
            [(stack.hash, sampler.version(stack)) for stack in lesson.stacks],
            lesson.weights,
            bool(lesson.variants),
        )
        folder = lesson.folder / f"{lesson.arm}-{lesson.round}-{key[:8]}"
        is_further_on = store.gradients.steps_done(sampler.db, folder.name) > steps
        if is_further_on and not (folder / f"step-{steps}.gguf").exists():
            return folder.with_name(f"{folder.name}-{steps}")  # a run cannot be wound back
        return folder
