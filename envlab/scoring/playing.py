"""Plays untouched tasks for a score: the same tasks and seeds for every policy."""

from dataclasses import replace

from envlab import store
from envlab.core.records import Task
from envlab.harness.stack import Stack
from envlab.rollout.runner import ThreadRunner
from envlab.rollout.sampler import PATIENCE, Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Links, Purpose
from envlab.store.arms import Scored


def score(
    sampler: Sampler, benchmark: str, task: Task, count: int, max_steps: int | None
) -> list[Scored]:
    """Play a held-out task, with a step limit of its own if one is given."""
    if max_steps:
        assert isinstance(sampler.runner, ThreadRunner)
        sampler = replace(sampler, runner=replace(sampler.runner, max_steps=max_steps))
    seeds = seeds_of(sampler.seed, task, count, max_steps)
    stack = Stack(benchmark=benchmark, task=task.id)
    return _on_seeds(sampler, stack, task.kind, seeds, Purpose.EVALUATION, Links())


def seeds_of(seed: int, task: Task, count: int, max_steps: int | None) -> list[int]:
    """Return a held-out task's seeds. A step limit has seeds of its own, and so new episodes."""
    limit = [max_steps] if max_steps else []
    return [seed_of(seed, "evaluation", task.id, n, *limit) for n in range(count)]


def score_training(
    sampler: Sampler, benchmark: str, task: Task, count: int, iteration: int | None
) -> list[Scored]:
    """Play a training task on the seeds of its baseline, so that rigging starts from these."""
    stack = Stack(benchmark=benchmark, task=task.id)
    seeds = [sampler.seed_for(stack, Purpose.BASELINE, n) for n in range(count)]
    return _on_seeds(sampler, stack, task.kind, seeds, Purpose.BASELINE, Links(iteration=iteration))


def _on_seeds(
    sampler: Sampler, stack: Stack, kind: str, seeds: list[int], purpose: Purpose, links: Links
) -> list[Scored]:
    """Play one episode a seed, unless it is stored. After an error it is played again."""
    store.stacks.save(sampler.db, stack)
    tries = 0
    while True:
        last = {e.seed: e for e in sampler.played(stack) if e.purpose is purpose}
        missing = [seed for seed in seeds if seed not in last or last[seed].outcome == "error"]
        if not missing or tries == PATIENCE:
            return [Scored(kind=kind, seed=n, episode=last[s].id) for n, s in enumerate(seeds)]
        tries += 1
        for rollout in sampler.play(stack, missing):
            sampler.save(rollout, purpose, links)
