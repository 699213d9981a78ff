"""The functions that `envlab` exports."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.harness import game
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.lab.client import query
from envlab.lab.recipe import Recipe
from envlab.lab.workshop import Workshop
from envlab.rollout.turn import Turn, seed_of
from envlab.runtime.benchmarks import Benchmark
from envlab.store import APPROVED

if TYPE_CHECKING:
    import gymnasium
    import pandas


def play(
    stack: Stack, actions: Iterable[Action], *, recipe: Recipe | None = None, seed: int = 0
) -> Episode:
    """Play fixed actions. `recipe` gives the benchmark's settings and the step limit."""
    with closing(_workshop([stack], recipe)) as workshop:
        limit = workshop.recipe.tasks.max_steps
        return game.play(stack, actions, workshop.benchmarks, seed=seed, max_steps=limit)


def roll_out(
    stack: Stack,
    count: int = 1,
    *,
    policy: Callable[[Turn], Action] | None = None,
    recipe: Recipe | None = None,
) -> list[Episode]:
    """Episodes of `policy`, or else of the recipe's model."""
    with closing(_workshop([stack], recipe, policy)) as workshop:
        seeds = [seed_of(workshop.recipe.seed, n) for n in range(count)]
        rollouts = workshop.runner.run(stack, seeds, lambda episode: None)
        return sorted((r.episode for r in rollouts), key=lambda episode: seeds.index(episode.seed))


def make_env(
    source: Stack | str | Path, *, recipe: Recipe | None = None
) -> "gymnasium.Env[str, str]":
    """A stack, a stack file, or the approved stacks of a session file."""
    from envlab.harness.gym import StackEnv

    if isinstance(source, Stack):
        stacks = [source]
    elif Path(source).suffix.lower() != ".json":
        stacks = [Stack.model_validate(row["body"]) for row in query(Path(source), APPROVED)]
        if not stacks:
            raise InputError(f"{source} has no approved stack yet.")
        [stored] = query(Path(source), "SELECT value FROM meta WHERE key = 'recipe'")
        recipe = recipe or Recipe.model_validate(stored["value"])
    else:
        stacks = [Stack.load(source)]
    workshop = _workshop(stacks, recipe)
    return StackEnv(stacks, workshop.benchmarks, workshop.recipe.tasks.max_steps, workshop.close)


def read_session(path: str | Path, sql: str = "FROM episodes") -> "pandas.DataFrame":
    """The answer to a query, also while a run holds the session."""
    import pandas

    return pandas.DataFrame(query(Path(path), sql))


def _workshop(
    stacks: Sequence[Stack], recipe: Recipe | None, policy: Callable[[Turn], Action] | None = None
) -> Workshop:
    workshop = Workshop(recipe or Recipe(benchmark=Benchmark(name=stacks[0].benchmark)), policy)
    try:
        workshop.benchmarks.require(stacks)
    except BaseException:
        workshop.close()
        raise
    return workshop
