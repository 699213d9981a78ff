"""Short MiniWoB++ episodes in one browser: the time of a step, and whether memory grows."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

import psutil

from envlab.core.errors import InputError
from envlab.harness.game import Episode, begin
from envlab.harness.stack import Stack
from envlab.runtime.benchmarks import Benchmarks

NAME = "miniwob"
KINDS = {"choose-list", "click-button", "click-link", "enter-text"}  # one or two steps each
SAMPLES = 40  # of memory, which is slow to measure


def run(data: Path | None, say: Callable[[str], None], episodes: int = 200) -> dict[str, float]:
    """Play known solutions, and return the times of a step and a reset, and the memory."""
    if type(episodes) is not int or episodes < 4:
        raise InputError(f"episodes must be a whole number of 4 or more, not {episodes!r}.")
    resets = []
    steps = []
    memory = []
    wins = 0
    with Benchmarks() as benchmarks:
        tasks = [task.id for task in benchmarks.tasks(NAME).values() if task.kind in KINDS]
        for number, task in enumerate(islice(cycle(tasks), episodes), 1):
            began = time.perf_counter()
            with begin(Episode(Stack(benchmark=NAME, task=task), 0), benchmarks) as game:
                resets.append(time.perf_counter() - began)
                for action in game.top.active.env.solution() or []:
                    began = time.perf_counter()
                    game.step(action)
                    steps.append(time.perf_counter() - began)
                wins += game.finish().outcome == "won"
            if number % max(1, episodes // SAMPLES) == 0:
                memory.append(_megabytes())
                say(f"{number} of {episodes} episodes, {memory[-1]:.0f} MB")
    quarter = len(memory) // 4
    early = median(memory[quarter : 2 * quarter])
    late = median(memory[-quarter:])
    return {
        "episodes": episodes,
        "wins": wins,
        "step_s": mean(steps),
        "reset_s": median(resets),  # the first one also starts the browser
        "memory_early_mb": early,  # the second quarter: heaps fill up during the first
        "memory_late_mb": late,
        "memory_growth": late / early,
    }


def _megabytes() -> float:
    """Return the private memory of this process, the worker, Playwright and Chromium."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().uss
    return total / 2**20
