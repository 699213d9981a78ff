"""Plays rollouts until a judge is satisfied, and stores each as it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from envlab.core.errors import BenchmarkError, ComponentError, ModelError
from envlab.harness.stack import Stack
from envlab.rigger.objective import Result
from envlab.rollout.loop import Runner, Watcher
from envlab.rollout.turn import Policy, seed_of
from envlab.runtime.benchmarks import Benchmarks
from envlab.store.database import Database
from envlab.store.episodes import Purpose, save_rollout, save_stack

PATIENCE = 3  # errors in a row, of the benchmark or the model
Judge = Callable[[Sequence[Result]], str | int]  # a verdict, or how many more rollouts it takes


@dataclass
class Sampler:
    db: Database
    benchmarks: Benchmarks
    policy: Policy
    runner: Runner
    seed: int
    watch: Watcher

    def sample(
        self,
        stack: Stack,
        judge: Judge,
        purpose: Purpose,
        iteration: int | None = None,
        candidate: int | None = None,
    ) -> tuple[str, list[Result]]:
        """Goes on from the rollouts that the session holds. A candidate's are its own."""
        task, errors = self.benchmarks.task(stack.benchmark, stack.task), 0
        sql = """SELECT outcome, length FROM episode WHERE stack = ? AND policy = ?
                 AND purpose = ? AND candidate IS NOT DISTINCT FROM ? ORDER BY id"""
        key = save_stack(self.db, stack)
        while True:
            rows = self.db.rows(sql, key, self.policy.hash, purpose, candidate)
            results = [Result(r["outcome"], r["length"]) for r in rows if r["outcome"] != "error"]
            if isinstance(verdict := judge(results), str):
                return verdict, results
            used = {
                row["seed"] for row in self.db.rows("SELECT seed FROM episode WHERE stack = ?", key)
            }
            drawn = (seed_of(self.seed, key, purpose, n) for n in count())
            fresh = (seed for seed in drawn if seed not in used)
            failed = None
            for rollout in self.runner.run(
                stack, [next(fresh) for _ in range(verdict)], self.watch
            ):
                save_rollout(
                    self.db, rollout, task, purpose, iteration=iteration, candidate=candidate
                )
                episode = rollout.episode
                errors = errors + 1 if episode.error else 0
                if episode.error_source == "component" or (errors >= PATIENCE and not failed):
                    failed = episode
            if failed and failed.error_source == "component":
                raise ComponentError(failed.error_code or "", failed.error or "")
            if failed:
                raise (ModelError if failed.error_source == "model" else BenchmarkError)(
                    failed.error
                )
