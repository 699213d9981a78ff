"""A teacher that is a policy, and plays on from the state that the pupil has reached."""

from envlab.core.records import Action
from envlab.harness.game import Episode, Game, run, sound
from envlab.harness.layer import Leg
from envlab.loop.teacher import Teacher
from envlab.loop.teaching import state_key, task_of
from envlab.rollout.runner import turn_of
from envlab.rollout.turn import Policy, seed_of


def play_on(teacher: Teacher, policy: Policy, leg: Leg) -> list[Action] | None:
    """Return the accepted actions of the policy's first win in `teacher.tries` episodes."""
    for attempt in range(teacher.experiment.teacher.tries):
        seed = seed_of(teacher.sampler.seed, state_key(leg), attempt)
        episode = _episode(teacher, policy, leg, seed)
        if episode.outcome == "won":
            own_steps = episode.steps[len(leg.actions) :]
            return [step.sent for step in own_steps if not step.refused]
    return None


def _episode(teacher: Teacher, policy: Policy, leg: Leg, seed: int) -> Episode:
    """Replay a leg on its bare task, and give the policy a whole episode's steps from there."""
    source = teacher.sampler.benchmarks
    job = teacher.sampler.job
    replayed = iter(leg.actions)

    def act(game: Game) -> Action:
        job.watch(game.episode)
        if (action := next(replayed, None)) is None:
            action, _ = policy.act(turn_of(game, source), job.cancelled)
        return action

    steps = teacher.experiment.tasks.max_steps or source.about(leg.benchmark).max_steps
    episode = Episode(task_of(leg), seed)
    return sound(run(episode, source, act, max_steps=len(leg.actions) + steps))
