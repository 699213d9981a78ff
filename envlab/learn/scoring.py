"""Plays untouched held-out tasks: the same tasks and seeds for every arm."""

from dataclasses import replace

from envlab import store
from envlab.core.records import Task
from envlab.harness.stack import Stack
from envlab.rollout.runner import ThreadRunner
from envlab.rollout.sampler import PATIENCE, Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Purpose
from envlab.store.arms import Scored


def score(
    sampler: Sampler, benchmark: str, task: Task, count: int, max_steps: int | None
) -> list[Scored]:
    """Play one episode a seed, unless it is stored. After an error it is played again.

    A step limit of its own has seeds of its own, so that no episode under another is reused.
    """
    if limit := [max_steps] if max_steps else []:
        assert isinstance(sampler.runner, ThreadRunner)
        sampler = replace(sampler, runner=replace(sampler.runner, max_steps=max_steps))
    stack, tries = Stack(benchmark=benchmark, task=task.id), 0
    seeds = [seed_of(sampler.seed, "evaluation", task.id, n, *limit) for n in range(count)]
    store.stacks.save(sampler.db, stack)
    while True:
        last = {e.seed: e for e in sampler.played(stack) if e.purpose is Purpose.EVALUATION}
        missing = [seed for seed in seeds if seed not in last or last[seed].outcome == "error"]
        if not missing or tries == PATIENCE:
            return [Scored(kind=task.kind, seed=n, episode=last[s].id) for n, s in enumerate(seeds)]
        tries += 1
        for rollout in sampler.play(stack, missing):
            sampler.save(rollout, Purpose.EVALUATION)
