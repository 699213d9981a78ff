"""Plays untouched tasks for a score: the same tasks and seeds for every policy."""

from dataclasses import replace

from envlab.core.records import Task
from envlab.harness.stack import Stack
from envlab.rollout.runner import ThreadRunner
from envlab.rollout.sampler import Results, Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Links, Purpose
from envlab.store.arms import Scored


def held_out(
    sampler: Sampler, stack: Stack, task: Task, count: int, max_steps: int | None
) -> list[Scored]:
    """Play a held-out task, with a step limit of its own if one is given."""
    sampler = limited(sampler, max_steps)
    seeds = seeds_of(sampler.seed, task, count, max_steps)
    return _scored(task, sampler.on_seeds(stack, seeds, Purpose.EVALUATION, Links()))


def training(
    sampler: Sampler, stack: Stack, task: Task, count: int, iteration: int | None
) -> list[Scored]:
    """Play a training task on the seeds of its baseline, so that rigging starts from these."""
    seeds = [sampler.seed_for(stack, Purpose.BASELINE, n) for n in range(count)]
    links = Links(iteration=iteration)
    return _scored(task, sampler.on_seeds(stack, seeds, Purpose.BASELINE, links))


def limited(sampler: Sampler, max_steps: int | None) -> Sampler:
    """Return a sampler with a step limit of its own, if one is given."""
    if not max_steps:
        return sampler
    assert isinstance(sampler.runner, ThreadRunner)
    return replace(sampler, runner=replace(sampler.runner, max_steps=max_steps))


def seeds_of(seed: int, task: Task, count: int, max_steps: int | None) -> list[int]:
    """Return a held-out task's seeds. A step limit has seeds of its own, and so new episodes."""
    limit = [max_steps] if max_steps else []
    return [seed_of(seed, "evaluation", task.id, n, *limit) for n in range(count)]


def tasks_at_once(sampler: Sampler, seeds: int) -> int:
    """Return how many tasks fill the model's batch, so that no long episode runs alone."""
    return max(1, sampler.runner.parallel // seeds)


def _scored(task: Task, episodes: Results) -> list[Scored]:
    return [
        Scored(kind=task.kind, seed=n, episode=episode.id) for n, episode in enumerate(episodes)
    ]
