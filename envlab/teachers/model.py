"""Another language model, which plays on from the policy's state."""

from envlab.core.records import Action
from envlab.harness.game import Game
from envlab.llm.model import ModelSettings
from envlab.loop.teacher import Teacher
from envlab.rollout.examples import Examples
from envlab.rollout.policy import ModelPolicy
from envlab.teachers._playing_on import play_on


class ModelTeacher(Teacher):
    def roles(self) -> list[ModelSettings]:
        return [self.experiment.teacher]

    def plan(self, game: Game) -> list[Action] | None:
        settings = self.experiment.teacher
        examples = Examples(self.sampler.benchmarks, settings.examples)
        return play_on(self, ModelPolicy(settings, self.models, examples), game.leg)
