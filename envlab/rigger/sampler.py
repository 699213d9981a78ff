"""Plays rollouts until a judge is satisfied, and stores each as it ends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

from envlab.core.errors import BenchmarkError, ComponentError, ModelError
from envlab.harness.stack import Stack
from envlab.rigger.objective import Result
from envlab.rollout.knowledge import Knowledge
from envlab.rollout.loop import Runner, Watcher
from envlab.rollout.turn import Policy, seed_of
from envlab.runtime.benchmarks import Benchmarks
from envlab.store.database import Database
from envlab.store.episodes import Purpose, Rollout, save_rollout, save_stack

PATIENCE = 3  # errors in a row, of the benchmark or the model
Judge = Callable[[Sequence[Result]], str | int]  # a verdict, or how many more rollouts it takes


def at_least(wanted: int) -> Judge:
    return lambda results: max(0, wanted - len(results)) or "played"


@dataclass
class Sampler:
    db: Database
    benchmarks: Benchmarks
    policy: Policy
    runner: Runner
    seed: int
    watch: Watcher
    knowledge: Knowledge  # that makes `policy`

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
        sql = """SELECT outcome, length, error_source, error_code, error FROM episode
                 WHERE stack = ? AND policy = ? AND purpose = ? AND candidate IS NOT DISTINCT FROM ?
                 ORDER BY id"""
        key, links = save_stack(self.db, stack), {"iteration": iteration, "candidate": candidate}
        while True:
            rows = self.db.rows(sql, key, self.policy.hash, purpose, candidate)
            for row in rows:
                if row["error_source"] == "component":
                    raise ComponentError(row["error_code"], row["error"])
            if errors >= PATIENCE:
                fault = ModelError if rows[-1]["error_source"] == "model" else BenchmarkError
                raise fault(rows[-1]["error"])
            results = [Result(r["outcome"], r["length"]) for r in rows if r["outcome"] != "error"]
            if isinstance(verdict := judge(results), str):
                return verdict, results
            for rollout in self.play(stack, self._seeds(key, purpose, verdict)):
                save_rollout(self.db, rollout, task, purpose, **links)
                errors = errors + 1 if rollout.episode.error else 0

    def practise(self, stack: Stack, count: int) -> list[int]:
        """The ids of `count` training episodes. Any more are another arm's."""
        self.sample(stack, at_least(count), "training")
        sql = """SELECT id FROM episode WHERE stack = ? AND policy = ? AND purpose = 'training'
                 AND outcome <> 'error' ORDER BY id LIMIT ?"""
        return [row["id"] for row in self.db.rows(sql, stack.hash, self.policy.hash, count)]

    def play(self, stack: Stack, seeds: list[int]) -> Iterator[Rollout]:
        return self.runner.run(stack, seeds, self.watch, self.knowledge)

    def _seeds(self, stack: str, purpose: Purpose, wanted: int) -> list[int]:
        """The next ones in a fixed order that this policy has not played on this stack."""
        sql = "SELECT seed FROM episode WHERE stack = ? AND policy = ?"
        used = {row["seed"] for row in self.db.rows(sql, stack, self.policy.hash)}
        drawn = (seed_of(self.seed, stack, purpose, n) for n in count())
        return list(islice((seed for seed in drawn if seed not in used), wanted))
