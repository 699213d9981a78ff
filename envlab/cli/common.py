"""Options and output that the commands share."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from envlab.cli.progress import erase, say
from envlab.core.errors import InputError
from envlab.core.streams import reserve_stdout
from envlab.core.text import cell, printable

if TYPE_CHECKING:
    from envlab.core.environment import Progress
    from envlab.recipe.recipe import Recipe


STARTED = time.monotonic()
MOST_HOURS = 10_000
OUT_OF_TIME = "The time is up. Finished work is kept, and the same command goes on from it."


def _reserve(as_json: bool) -> bool:
    if as_json:
        reserve_stdout()
    return as_json


Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.", callback=_reserve)]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="The benchmark's data folder.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
Policy = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="A function in place of the model.")
]


def _positive(hours: float | None) -> float | None:
    if hours is not None and not 0 < hours <= MOST_HOURS:
        raise InputError(f"--hours takes a number above 0 and up to {MOST_HOURS}, such as 0.5.")
    return hours


Hours = Annotated[
    float | None,
    typer.Option(metavar="N", help="Stop after so long, with a result.", callback=_positive),
]


def seconds_left(hours: float | None) -> float | None:
    """Return what is left of `--hours`, which count from the command's start."""
    return hours and max(0, 3600 * hours - (time.monotonic() - STARTED))


def say_warning(text: str) -> None:
    """Print a warning on stderr."""
    say(f"Warning: {text}")


def show(value: Any, as_json: bool, text: str, *, ok: bool = True, following: str = "") -> None:
    """Print the result, and the command that comes next. If it is not `ok`, the answer is no."""
    erase()
    if following:
        text += f"\n\nNext: {following}"
    if as_json:  # JSON has no NaN, which a benchmark's data may hold
        finite = json.loads(json.dumps(value, default=vars), parse_constant=lambda _: None)
        print(json.dumps(finite), file=reserve_stdout(), flush=True)
    else:
        print(printable(text), flush=True)
    if not ok:
        raise typer.Exit(1)


def table(rows: Sequence[dict[str, Any]]) -> str:
    """Return rows as aligned text."""
    if not rows:
        return "No rows."
    cells = [list(rows[0]), *([" ".join(cell(v).split()) for v in row.values()] for row in rows)]
    widths = [min(100, max(map(len, column))) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def titled(tables: Mapping[str, Sequence[dict[str, Any]]]) -> list[str]:
    """Return each table that has rows, under its title."""
    return [f"{title}\n{table(rows)}" for title, rows in tables.items() if rows]


def with_policy(changes: Sequence[str] | None, policy: str | None) -> list[str]:
    """Return `--set`'s changes, and the one that `--policy` stands for."""
    named = [f"policy.function={json.dumps(policy, ensure_ascii=False)}"] if policy else []
    return [*(changes or ()), *named]


def stored_recipe_of(path: Path, data: Path | None, changes: Sequence[str] | None) -> "Recipe":
    """Return a session's recipe, with `--data` and `--set` applied."""
    from envlab.recipe.resumption import stored_recipe
    from envlab.recipe.writing import amended
    from envlab.service.client import Client

    if (stored := Client(path).read(stored_recipe)) is None:
        raise InputError(f"{path} was never begun. Start it from its recipe.")
    return amended(stored, [*(changes or ()), *_data_change(data)])


def is_session(path: Path) -> bool:
    """Return whether an argument names a session file, and not a recipe."""
    return path.suffix == ".duckdb" or (path.is_file() and path.suffix.lower() != ".toml")


def recipe_of(name: str, data: Path | None, changes: Sequence[str] | None) -> "Recipe":
    """Load a recipe, with `--data` and `--set` applied."""
    from envlab.recipe.loading import load_recipe

    return load_recipe(name, [*(changes or ()), *_data_change(data)])


def benchmark_recipe(
    name: str, data: Path | None, changes: Sequence[str] | None, other_keys: tuple[str, ...] = ()
) -> "Recipe":
    """Return a recipe for a benchmark or a recipe file.

    `changes` go to `[benchmark]`, but for those of the other keys that the command reads.
    """
    from envlab.harness.files import validate
    from envlab.recipe.loading import change
    from envlab.recipe.recipe import Recipe

    whole = [
        text if text.startswith(("benchmark.", *other_keys)) else f"benchmark.{text}"
        for text in changes or ()
    ]
    if name.endswith(".toml"):
        return recipe_of(name, data, whole)
    changed = change({"benchmark": {"name": name}}, [*whole, *_data_change(data)])
    return validate(Recipe, changed, "--set")


def bare_recipe(benchmark: str, data: Path | None, changes: Sequence[str] | None) -> "Recipe":
    """Return a recipe of defaults for a benchmark, with `--data` and `--set` applied."""
    from envlab.recipe.loading import changed

    given = [*(changes or ()), *_data_change(data)]
    return changed({"benchmark": {"name": benchmark}}, given, "--set")


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """Yield a function that draws progress on stderr."""
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
    )
    tasks: dict[str, rich.TaskID] = {}
    bar = rich.Progress(*columns, console=Console(stderr=True))

    def report(what: str, done: int, total: int) -> None:
        if what not in tasks:
            erase()
            bar.start()
            tasks[what] = bar.add_task(printable(what), total=None)
        bar.update(tasks[what], completed=done, total=total if total > 0 else None)

    try:
        yield report
    finally:
        if tasks:
            bar.stop()


def _data_change(data: Path | None) -> list[str]:
    return [f"benchmark.data={json.dumps(str(data), ensure_ascii=False)}"] if data else []
