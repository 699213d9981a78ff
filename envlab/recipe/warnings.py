"""What a user should hear before a recipe's work begins, though it does not stop that work."""

from contextlib import suppress

from envlab.core.errors import BenchmarkError
from envlab.loop.probes import solution_of
from envlab.recipe.recipe import Recipe
from envlab.runtime.benchmarks import Benchmarks

TRIED = 6  # tasks that are asked for a solution. A selection begins with one of each kind


def set_aside(recipe: Recipe, benchmarks: Benchmarks, held_out: bool) -> list[str]:
    """Return a line for each task of `[tasks]` or `[eval]` that is not played."""
    selection = recipe.eval if held_out else recipe.tasks
    aside = selection.set_aside(benchmarks, recipe.benchmark.name, recipe.seed)
    return [f"Task {task} is set aside. {why}" for task, why in aside.items()]


def no_solutions(recipe: Recipe, benchmarks: Benchmarks, *, rigs: bool = True) -> list[str]:
    """Return a line if the recipe asks for known solutions, and its tasks have none."""
    asks = {
        "policy.examples": recipe.policy.examples and recipe.policy.is_model,
        "teacher.examples": rigs and recipe.teacher in recipe.roles() and recipe.teacher.examples,
        "rigger.use_solutions": rigs and recipe.rigger.use_solutions,
    }
    if keys := " and ".join(key for key, asked in asks.items() if asked):
        tried = recipe.training_tasks(benchmarks)[:TRIED]
        with suppress(BenchmarkError):  # the first episode records it
            if not any(solution_of(recipe.bare(task), benchmarks) for task in tried):
                return [
                    f"The recipe asks for known solutions, in {keys}, and {recipe.benchmark.name} "
                    f"has none for the first of its tasks ({len(tried)} tried). It runs without "
                    "them. The benchmark's page says where they come from."
                ]
    return []
