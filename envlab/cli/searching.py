"""`verify --search`: how many of a benchmark's training tasks the search can win."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli.common import counting
from envlab.core.errors import InputError

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe
    from envlab.runtime.benchmarks import Benchmarks

Explore = Annotated[
    bool,
    typer.Option("--explore", help="Let the search try steps that are costly or real, unasked."),
]


def search_wins(
    recipe: "Recipe", benchmarks: "Benchmarks", tasks: list[str], explore: bool
) -> dict[str, int]:
    """Search those of some tasks that are not held out, and count the wins."""
    from envlab.rollout.job import Job
    from envlab.teachers.search import is_cheap
    from envlab.teachers.search.searcher import Quest, Searcher

    name = recipe.benchmark.name
    if not (explore or recipe.teacher.explore or is_cheap(benchmarks.about(name))):
        _ask_first(name)
    known = [benchmarks.task(name, task) for task in tasks]
    quests = [Quest(recipe.bare(task)) for task in known if not task.held_out]
    searcher = Searcher(benchmarks, recipe.teacher.budget, recipe.tasks.max_steps)
    searcher.search(quests, 1, Job(listener=counting()))
    return {"searched": len(quests), "search_wins": sum(quest.win is not None for quest in quests)}


def _ask_first(name: str) -> None:
    risk = (
        f"A step of {name} may be costly, or touch real things, and the search would call any "
        "tool with any value, many times over."
    )
    if not (sys.stdin.isatty() and typer.confirm(f"{risk} Go on?", err=True)):
        raise InputError(f"{risk} To allow that, add --explore.")
