"""Asks a person at the terminal for what a recipe's teachers may not do unasked."""

import sys
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe


def granted(recipe: "Recipe") -> list[str]:
    """Return the changes of the recipe that the user agrees to. With no terminal there are none."""
    from envlab.runtime.benchmarks import Benchmarks

    parts = recipe.parts()
    if not sys.stdin.isatty() or not any(part.asks_teachers for part in parts.every()):
        return []
    with Benchmarks(recipe.benchmark) as benchmarks:
        about = benchmarks.about(recipe.benchmark.name)
    wanted = filter(None, (teacher.permission(about) for teacher in parts.teachers))
    return [own.change for own in wanted if typer.confirm(f"{own.risk} Allow that?", err=True)]
