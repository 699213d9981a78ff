"""What a step costs with the model left out: prompt, one Contract, the benchmark and storage."""

import random
import tempfile
import time
from pathlib import Path

import psutil

from envlab.harness.library import contract
from envlab.llm.model import Request
from envlab.llm.reply import Reply
from envlab.recipe.loading import load_recipe
from envlab.rollout.job import Job
from envlab.rollout.sampler import Results
from envlab.session.session import OpenSession
from envlab.store import Purpose, Verdict

EPISODES = 100
BATCH = 8


class Instant:
    """Stands where the model would, and takes no time."""

    device = "none"
    context = 4096
    parallel = BATCH
    tokens = 0
    calls_tools = False
    takes_tools = False

    def count(self, text: str) -> int:
        return len(text) // 4

    def complete(self, request: Request) -> Reply:
        text = random.Random(request.seed).choice(request.choices)
        return Reply(text, text, str(request.prompt))

    def close(self) -> None:
        pass


def measure() -> dict[str, float]:
    """Return the CPU time of a step, and how time and memory grow with the episodes."""
    _play(EPISODES)  # so that imports and the sandbox's start are not counted
    few_s, _, few_mb = _play(EPISODES)
    many_s, cpu_ms, many_mb = _play(10 * EPISODES)
    return {
        "lab_ms_per_step": cpu_ms,
        "time_for_10x_episodes": many_s / few_s,
        "memory_for_10x_episodes": many_mb / few_mb,
    }


def _play(episodes: int) -> tuple[float, float, float]:
    recipe = load_recipe("demo", ["benchmark.name=taxi", "tasks.max_steps=30", "tasks.limit=100"])

    def judge(results: Results) -> Verdict | int:
        return min(BATCH, episodes // 10 - len(results)) or Verdict.UNDECIDED

    with (
        tempfile.TemporaryDirectory() as folder,
        OpenSession(Path(folder, "s.duckdb"), recipe) as session,
    ):
        session.models.provide(recipe.policy, Instant())
        sampler = session.sampler(Job())
        steps = 0
        began = time.monotonic()
        cpu = _cpu()
        for task in recipe.training_tasks(session.benchmarks)[:10]:
            stack = recipe.bare(task).wrap(contract("flaky_tools"))
            _, results = sampler.sample(stack, judge, Purpose.BASELINE)
            steps += sum(result.length for result in results)
        memory = psutil.Process().memory_info().rss
        return time.monotonic() - began, 1000 * (_cpu() - cpu) / max(1, steps), memory


def _cpu() -> float:
    """Return the CPU seconds of this process and the sandbox's."""
    me = psutil.Process()
    return sum(sum(p.cpu_times()[:4]) for p in [me, *me.children(recursive=True)])
