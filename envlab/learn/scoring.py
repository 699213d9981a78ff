"""Plays untouched held-out tasks: the same tasks and seeds for every arm."""

from envlab.core.records import Task
from envlab.harness.stack import Stack
from envlab.rigger.sampler import PATIENCE, Sampler
from envlab.rollout.turn import seed_of
from envlab.store.episodes import save_rollout, save_stack


def score(sampler: Sampler, benchmark: str, task: Task, count: int) -> list[int]:
    """One episode a seed. One that ends in an error is played again, a few times."""
    db, stack = sampler.db, Stack(benchmark=benchmark, task=task.id)
    seeds = [seed_of(sampler.seed, "evaluation", task.id, n) for n in range(count)]
    sql = """SELECT seed, max(id) AS id, arg_max(outcome, id) AS outcome FROM episode
             WHERE stack = ? AND policy = ? AND purpose = 'evaluation' GROUP BY seed"""
    key, tries = save_stack(db, stack), 0
    while True:
        last = {row["seed"]: row for row in db.rows(sql, key, sampler.policy.hash)}
        missing = [seed for seed in seeds if seed not in last or last[seed]["outcome"] == "error"]
        if not missing or tries == PATIENCE:
            return [last[seed]["id"] for seed in seeds]
        tries += 1
        for rollout in sampler.play(stack, missing):
            save_rollout(db, rollout, task, "evaluation")
