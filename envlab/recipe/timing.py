"""A rough time for scoring and rigging, worked out before any model is loaded."""

import time
from statistics import fmean

import numpy as np

from envlab.core.errors import InputError
from envlab.core.remaining import duration
from envlab.llm import devices, files
from envlab.llm.model import ModelSettings
from envlab.loop.probes import Prober
from envlab.lora.footprint import Shape
from envlab.recipe.recipe import Recipe
from envlab.runtime.benchmarks import Benchmarks

WRITTEN = 4  # a token that a model writes costs as much as this many that it reads
COSTLY_STEP = 800  # tokens that are read for one step, where a walk is too costly to find out
GPU_FLOPS = 2e13  # assumed, for a card of a workstation
SPREAD = 2  # the time may be this many times shorter or longer


def estimate(recipe: Recipe) -> str:
    """Say how long a score and the rigging should take, or raise `InputError` if nothing tells."""
    if not recipe.policy.is_model or any(role.url for role in recipe.roles()):
        raise InputError("Unknown for a function or a server. A run tells it after the first task.")
    flops = GPU_FLOPS if devices.gpus() else _cpu_flops()

    def seconds(role: ModelSettings, tokens: float) -> float:
        return 2 * Shape.of(files.locate(role.model)).parameters * tokens / flops

    with recipe.benchmarks() as benchmarks:
        tasks = len(recipe.training_tasks(benchmarks))
        episode = seconds(recipe.policy, _tokens(recipe, benchmarks))
    proposer = recipe.parts().proposer
    rigging = episode * proposer.episodes_in_all
    if proposer.asks_designer:
        rigging += seconds(recipe.designer, proposer.tokens)
    rigged = min(tasks, recipe.tasks.per_round or tasks)
    scoring = _span(tasks * recipe.tasks.seeds * episode)
    return f"roughly {scoring} to score and {_span(rigged * rigging)} to rig, without learning"


def _tokens(recipe: Recipe, benchmarks: Benchmarks) -> float:
    """Return what an episode costs, in tokens that are read. Random walks stand in for it."""
    stack = recipe.bare(recipe.training_tasks(benchmarks)[0])
    limit = recipe.tasks.max_steps or benchmarks.about(stack.benchmark).max_steps
    thinking = WRITTEN * recipe.policy.think
    if not benchmarks.about(stack.benchmark).is_cheap:
        return limit * (COSTLY_STEP + thinking)
    walks = [Prober(stack, benchmarks, limit).walk(seed, limit).steps for seed in range(3)]
    return fmean(
        sum((len(s.shown.text) + WRITTEN * len(str(s.sent))) / 3 + thinking for s in walk)
        for walk in walks
    )


def _cpu_flops() -> float:
    """Time a product of matrices, whose speed llama.cpp's follows."""
    matrix = np.ones((512, 512), np.float32)
    best = float("inf")
    for _ in range(10):
        began = time.perf_counter()
        matrix @ matrix
        best = min(best, time.perf_counter() - began)
    return float(2 * len(matrix) ** 3 / best)


def _span(seconds: float) -> str:
    return f"{duration(seconds / SPREAD)} to {duration(seconds * SPREAD)}"
