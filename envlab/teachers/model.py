"""Another language model, which plays on from the policy's state."""

from functools import cached_property

from envlab.core.records import Action
from envlab.harness.game import Episode, Game, run, sound
from envlab.harness.layer import Leg
from envlab.llm.model import ModelSettings
from envlab.loop.teacher import Teacher
from envlab.loop.teaching import state_key, task_of
from envlab.rollout.examples import Examples
from envlab.rollout.policy import ModelPolicy
from envlab.rollout.runner import turn_of
from envlab.rollout.turn import seed_of


class ModelTeacher(Teacher):
    def roles(self) -> list[ModelSettings]:
        return [self.experiment.teacher]

    def plan(self, game: Game) -> list[Action] | None:
        leg = game.leg
        for attempt in range(self.experiment.teacher.tries):
            episode = self._play_on(leg, seed_of(self.sampler.seed, state_key(leg), attempt))
            if episode.outcome == "won":
                own_steps = episode.steps[len(leg.actions) :]
                return [step.sent for step in own_steps if not step.refused]
        return None

    @cached_property
    def _policy(self) -> ModelPolicy:
        settings = self.experiment.teacher
        examples = Examples(self.sampler.benchmarks, settings.examples)
        return ModelPolicy(settings, self.models, examples)

    def _play_on(self, leg: Leg, seed: int) -> Episode:
        """Replay a leg on its bare task, and give the model a whole episode's steps from there."""
        source = self.sampler.benchmarks
        job = self.sampler.job
        replayed = iter(leg.actions)

        def act(game: Game) -> Action:
            job.watch(game.episode)
            if (action := next(replayed, None)) is None:
                action, _ = self._policy.act(turn_of(game, source), job.cancelled)
            return action

        steps = self.experiment.tasks.max_steps or source.about(leg.benchmark).max_steps
        episode = Episode(task_of(leg), seed)
        return sound(run(episode, source, act, max_steps=len(leg.actions) + steps))
