"""`verify --search`: how many of a benchmark's training tasks the search can win."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from envlab.cli.progress import progress
from envlab.core.errors import InputError
from envlab.core.groups import grouped

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe
    from envlab.runtime.benchmarks import Benchmarks

SEARCH_KEYS = ("teacher.budget", "tasks.max_steps")  # that `search_wins` reads of a recipe
Explore = Annotated[
    bool,
    typer.Option("--explore", help="Let the search try steps that are costly or real, unasked."),
]


def search_wins(
    recipe: "Recipe", benchmarks: "Benchmarks", tasks: list[str], explore: bool
) -> dict[str, Any]:
    """Search those of some tasks that are not held out, and count the wins, also by kind."""
    from envlab.rollout.job import Job
    from envlab.teachers.search import risk_of
    from envlab.teachers.search.searcher import Quest, Searcher

    name = recipe.benchmark.name
    if not (explore or recipe.teacher.explore or benchmarks.about(name).is_cheap):
        _ask_first(risk_of(name))
    known = [benchmarks.task(name, task) for task in tasks]
    quests = [Quest(recipe.bare(task)) for task in known if not task.held_out]
    searcher = Searcher(benchmarks, recipe.teacher.budget, recipe.tasks.max_steps)
    searcher.search(quests, 1, Job(listener=progress))

    def counts(quests: list[Quest]) -> dict[str, int]:
        return {
            "searched": len(quests),
            "search_wins": sum(quest.win is not None for quest in quests),
            "lessons": sum(bool(quest.lesson) for quest in quests),
        }

    kinds = grouped(quests, lambda quest: benchmarks.task(name, quest.task.task).kind)
    return {
        **counts(quests),
        "search_errors": searcher.raised(),
        "search_kinds": [{"kind": kind, **counts(own)} for kind, own in kinds.items()],
    }


def _ask_first(risk: str) -> None:
    if not (sys.stdin.isatty() and typer.confirm(f"{risk} Allow that?", err=True)):
        raise InputError(f"{risk} To allow that, add --explore.")
