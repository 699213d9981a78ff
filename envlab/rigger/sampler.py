"""Plays rollouts until a judge is satisfied, and stores each as it ends."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from weakref import WeakValueDictionary

from envlab.core.errors import BenchmarkError, ComponentError, ModelError
from envlab.harness.stack import Stack
from envlab.rigger.objective import Result
from envlab.rollout.knowledge import Knowledge
from envlab.rollout.loop import Runner, Watcher
from envlab.rollout.turn import Policy, seed_of
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import Purpose, Rollout, save_rollout, save_stack

PATIENCE = 3  # errors in a row, of the benchmark or the model
# Two iterations can share a base, and would draw the same seeds for it.
_SAMPLING: "WeakValueDictionary[object, threading.Lock]" = WeakValueDictionary()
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
        round: int | None = None,
    ) -> tuple[str, list[Result]]:
        """Goes on from the session's rollouts. A candidate's are its own, and a round's."""
        task, errors = self.benchmarks.task(stack.benchmark, stack.task), 0
        key = save_stack(self.db, stack)
        links = {"iteration": iteration, "candidate": candidate, "round": round}
        with _SAMPLING.setdefault((self.db.path, key, self.policy.hash), threading.Lock()):
            while True:
                rows = self._played(key, purpose, candidate, round)
                for row in rows:
                    if row["error_source"] == "component":
                        raise ComponentError(row["error_code"], row["error"])
                if errors >= PATIENCE:
                    fault = ModelError if rows[-1]["error_source"] == "model" else BenchmarkError
                    raise fault(rows[-1]["error"])
                results = [Result(r["outcome"], r["length"]) for r in rows if not r["error_source"]]
                if isinstance(verdict := judge(results), str):
                    return verdict, results
                for rollout in self.play(stack, self._seeds(key, purpose, verdict)):
                    save_rollout(self.db, rollout, task, purpose, **links)
                    errors = errors + 1 if rollout.episode.error else 0

    def practise(self, stack: Stack, count: int, round: int) -> list[int]:
        """The ids of `count` training episodes; fewer if the stack's own code fails."""
        with suppress(ComponentError):
            self.sample(stack, at_least(count), "training", round=round)
        rows = self._played(stack.hash, "training", None, round)
        return [row["id"] for row in rows if not row["error_source"]][:count]

    def play(self, stack: Stack, seeds: list[int]) -> Iterator[Rollout]:
        return self.runner.run(stack, seeds, self.watch, self.knowledge)

    def _played(
        self, stack: str, purpose: Purpose, candidate: int | None, round: int | None
    ) -> list[Row]:
        sql = """SELECT id, outcome, length, error_source, error_code, error FROM episode
                 WHERE stack = ? AND policy = ? AND purpose = ? AND candidate IS NOT DISTINCT FROM ?
                 AND round IS NOT DISTINCT FROM ? ORDER BY id"""
        return self.db.rows(sql, stack, self.policy.hash, purpose, candidate, round)

    def _seeds(self, stack: str, purpose: Purpose, wanted: int) -> list[int]:
        """The next ones in a fixed order that this policy has not played on this stack."""
        sql = "SELECT seed FROM episode WHERE stack = ? AND policy = ?"
        used = {row["seed"] for row in self.db.rows(sql, stack, self.policy.hash)}
        drawn = (seed_of(self.seed, stack, purpose, n) for n in count())
        return list(islice((seed for seed in drawn if seed not in used), wanted))
