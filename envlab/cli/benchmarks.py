"""Commands on a benchmark: `tasks`, `verify` and `data`."""

from pathlib import Path
from typing import Annotated

import typer

from envlab.cli import following
from envlab.cli.common import Changes, Data, Json, benchmark_recipe, progress_bar, show, table
from envlab.cli.progress import progress
from envlab.cli.searching import SEARCH_KEYS, Explore, search_wins
from envlab.core.errors import BenchmarkError, InputError
from envlab.core.paths import expanded
from envlab.core.records import Action, Task

THOROUGH = 3  # tasks that get the whole conformance suite
Name = Annotated[
    str,
    typer.Argument(metavar="BENCHMARK", help="A name, an adapter's .py file or a recipe's .toml."),
]
data = typer.Typer(help="Benchmark files: list them, or download them.", rich_markup_mode=None)


def tasks(name: Name, data: Data = None, changes: Changes = None, as_json: Json = False) -> None:
    """List a benchmark's tasks."""
    from envlab.runtime.benchmarks import Benchmarks

    benchmark = benchmark_recipe(name, data, changes).benchmark
    with Benchmarks(benchmark) as benchmarks:
        rows = [vars(task) for task in benchmarks.tasks(benchmark.name).values()]
    if not any(row["excluded"] for row in rows):
        rows = [{key: row[key] for key in row if key != "excluded"} for row in rows]
    show(rows, as_json, table(rows))


def verify(
    name: Name,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The first N tasks.")
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Also search each training task for a win.")
    ] = False,
    explore: Explore = False,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Check an adapter: solutions win, doing nothing loses, replay holds, and the splits differ."""
    from envlab.core.conformance import conform, is_won_by
    from envlab.core.overlaps import overlaps
    from envlab.harness.stack import Stack
    from envlab.runtime.benchmarks import Benchmarks

    recipe = benchmark_recipe(name, data, changes, SEARCH_KEYS if search else ())
    benchmark = recipe.benchmark
    results = []
    problems: list[dict[str, str]] = []
    similar: list[dict[str, str]] = []
    contents = {}
    with Benchmarks(benchmark) as benchmarks:
        if not (named := list(benchmarks.tasks(benchmark.name))[:limit]):
            raise InputError(f"{benchmark.name} has no tasks here.")
        broken = benchmarks.broken(benchmark.name, named)
        chosen = benchmarks.sound(benchmark.name, named) or named  # `require` says why
        benchmarks.require(Stack(benchmark=benchmark.name, task=task) for task in chosen)
        searched = search_wins(recipe, benchmarks, chosen, explore) if search else {}
        for number, task in enumerate(chosen):
            try:
                with benchmarks.lease(benchmark.name, fresh=True) as env:
                    results.append(conform(env, task, thorough=number < THOROUGH))
                contents[benchmarks.task(benchmark.name, task)] = results[-1].content
                messages = results[-1].problems
            except BenchmarkError as error:
                messages = [f"The adapter failed: {error}"]
            problems += [{"task": task, "message": message} for message in messages]
            progress(f"{number + 1} of {len(chosen)} tasks checked")

        def wins(task: Task, actions: list[Action]) -> bool:
            try:
                with benchmarks.lease(benchmark.name, fresh=True) as env:
                    return is_won_by(env, task.id, actions)
            except BenchmarkError:  # another task's actions need make no sense here
                return False

        for overlap in overlaps(contents, wins):
            listed = problems if overlap.same_task else similar
            listed.append({"task": overlap.task.id, "message": str(overlap)})
    result = {
        "tasks": len(chosen),
        "solutions": sum(r.solution_wins is not None for r in results),
        "solution_wins": sum(bool(r.solution_wins) for r in results),
        "idle_wins": sum(r.idle_wins for r in results),
        **searched,
    }
    text = "{tasks} tasks: "
    if result["solutions"]:
        text += "{solution_wins} of {solutions} known solutions win; "
    text += "doing nothing wins {idle_wins}."
    if search:
        text += " The search wins {search_wins} of {searched} training tasks,"
        text += " and has a lesson for {lessons}. It never sees a held-out task."
    aside = [{"task": task, "message": flaw} for task, flaw in broken.items()]
    lines = [
        *("{task} is set aside. {message}".format(**entry) for entry in aside),
        *("{task} is no copy, but similar. {message}".format(**note) for note in similar),
        *("{task}: {message}".format(**problem) for problem in problems),
        *searched.get("search_errors", ()),
        *([table(searched["search_kinds"])] if len(searched.get("search_kinds", ())) > 1 else []),
        text.format(**result),
    ]
    found = {**result, "problems": problems, "set_aside": aside, "similar": similar}
    is_unteachable = bool(searched.get("searched")) and not searched["lessons"]
    ok = not (problems or is_unteachable)
    is_recipe = name.endswith(".toml") and ok
    split = ["--held-out"] if any(task.held_out for task in contents) else []
    command = following.command("score", name, *split) if is_recipe else ""
    show(found, as_json, "\n".join(lines), ok=ok, following=command)


@data.callback(invoke_without_command=True)
def list_data(context: typer.Context, as_json: Json = False) -> None:
    if context.invoked_subcommand is None:
        from envlab.runtime.settings import BenchmarkSettings, installed

        rows = [
            {"benchmark": name, "pulled": BenchmarkSettings(name=name).folder()}
            for name in installed()
        ]
        show(rows, as_json, table(rows))


@data.command()
def pull(name: Name, data: Data = None, as_json: Json = False) -> None:
    """Download a benchmark's files, by default into the user's cache."""
    from envlab.core import loading
    from envlab.runtime.settings import BenchmarkSettings, data_home

    folder: Path = expanded(data or data_home(name))
    adapter = loading.load(BenchmarkSettings(name=name).address())
    with progress_bar() as report:
        try:
            adapter.pull(folder, report)
        except OSError as error:
            raise InputError(f"Could not download {name}: {error}") from error
    place = ["--data", str(folder)] if data else []
    show(
        {"benchmark": name, "folder": str(folder)},
        as_json,
        f"{name} is in {folder}",
        following=following.command("verify", name, *place),
    )
