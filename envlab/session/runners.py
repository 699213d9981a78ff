"""Builds what plays a recipe's episodes."""

import os
from collections.abc import Callable
from functools import partial

from envlab.llm.models import Models
from envlab.recipe.origin import RecipeOrigin
from envlab.recipe.recipe import Recipe
from envlab.rollout.cluster import RayRunner
from envlab.rollout.command import CommandPolicy
from envlab.rollout.cores import Cores
from envlab.rollout.function import load
from envlab.rollout.function_identity import name_of
from envlab.rollout.policies import Policies
from envlab.rollout.runner import Runner, ThreadRunner
from envlab.rollout.turn import FunctionPolicy, Policy, PolicyFunction
from envlab.runtime.benchmarks import Benchmarks


def runner(
    recipe: Recipe,
    benchmarks: Benchmarks,
    models: Models,
    function: PolicyFunction | None = None,
    hash_of: Callable[[PolicyFunction], str] = name_of,
) -> Runner:
    """Build what plays episodes: threads here, or Ray.

    `function` acts in place of the model. Where episodes are kept, `hash_of` tells it from others.
    """
    function = function or policy_function(recipe)
    own: Policy | None = None
    if function:
        own = FunctionPolicy(function, hash_of(function))
    elif recipe.policy.command:
        own = CommandPolicy(recipe.policy, models)
    rigged = set() if own else {task.id for task in recipe.training_tasks(benchmarks)}
    policies = Policies(recipe.policy, recipe.skills.embedder, models, benchmarks, rigged, own)
    if recipe.cluster and not own:
        limit = benchmarks.about(recipe.benchmark.name).parallel
        return RayRunner(recipe.cluster, policies, partial(_worker_runner, recipe), limit)
    if own or recipe.policy.url:
        cores = Cores(total := os.cpu_count() or 1, total)
    else:
        from envlab.llm import devices  # loads llama.cpp

        used = 0 if devices.gpus() else devices.threads(recipe.policy.threads)
        cores = Cores(devices.cores(), devices.cores() - used)
    return ThreadRunner(policies, benchmarks, recipe.tasks.max_steps, cores)


def policy_function(recipe: Recipe) -> PolicyFunction | None:
    """Load the function that the recipe names as its policy, if it names one."""
    return load(recipe.policy.function) if recipe.policy.function else None


def _worker_runner(recipe: Recipe) -> Runner:
    local = recipe.model_copy(update={"cluster": None}).with_origin(RecipeOrigin())  # it is trusted
    return runner(local, local.benchmarks(), Models(*local.roles()))
