"""Files in and out of a session: `import` and `export`."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from envlab.cli import following
from envlab.cli.candidates import NOT_RIGGED, WantedImport, import_candidates
from envlab.cli.common import Changes, Data, Json, bare_recipe, show
from envlab.core.errors import InputError
from envlab.core.paths import expanded

PLACEHOLDER = "toy24"  # a recipe needs a benchmark, and a skill bank names none


def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE|FOLDER")],
    db: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The session. By default sessions/NAME.duckdb."),
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(metavar="NAME", help="For traces or a Contract, which name none.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="For a checkpoint that has only a seed.")
    ] = None,
    candidates: Annotated[
        bool,
        typer.Option(
            "--candidates",
            help="Put the stacks up for a verdict and a review. Also takes a session's approved "
            "stacks, and a Contract's .py file for every task.",
        ),
    ] = False,
    recipe_name: Annotated[
        str | None, typer.Option("--recipe", help="For a new session of candidates.")
    ] = None,
    antidote: Annotated[str | None, typer.Option(help="For the candidates' test of aim.")] = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Add a stack file, or upstream's checkpoint, corpus, traces or skill bank, to a session."""
    from envlab.exchange import importing
    from envlab.runtime.settings import BenchmarkSettings, installed
    from envlab.session import recent
    from envlab.store import Database, meta

    if benchmark:
        BenchmarkSettings(name=benchmark).address()  # refuses a name that it does not know
    path = expanded(db or recent.default_path(file.resolve().name))
    if candidates:
        wanted = WantedImport(recipe_name, benchmark, data, changes or [])
        return import_candidates(file, path, task, wanted, antidote, as_json)
    if recipe_name or antidote or changes or file.suffix.lower() in (".py", ".duckdb"):
        said = "A Contract, a session, --recipe, --antidote and --set"
        raise InputError(f"{said} go with --candidates.")
    contents = importing.read(file, benchmark, task)
    # Only an installed name: a recipe runs the adapter file that it names.
    known = installed()
    name = next((n for n in [benchmark, *contents.benchmarks] if n and n in known), PLACEHOLDER)
    recipe = bare_recipe(name, data, [NOT_RIGGED])
    recipe.benchmark.folder()  # refuses one that does not exist
    with closing(Database(path, create=True)) as session, session.transaction():
        if not meta.RECIPE.get(session):
            meta.RECIPE.set(session, recipe.model_dump(mode="json"))
        counts = importing.save(session, contents)
    recent.remember(path)
    lines = [f"Warning ({problem.code}): {problem.message}" for problem in contents.problems]
    said = "New in {db}: stacks {stacks}, episodes {episodes}, skills {skills}. Known: {known}."
    result = {"db": str(path), **counts, "problems": contents.problems}
    show(
        result,
        as_json,
        "\n".join([*lines, said.format(**result)]),
        following=following.command("open", path),
    )


def export(
    session: Annotated[Path, typer.Argument(metavar="FILE.duckdb")],
    out: Annotated[Path, typer.Argument(metavar="OUT")],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="html, model, stacks or checkpoints (folders), corpus, skills, jsonl, parquet, "
            "chat or preference. By default, OUT's suffix.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a session's model, report, stacks, skills or episodes, also while a run is going."""
    from envlab.exchange import exporting
    from envlab.service.client import Client

    session = expanded(session).absolute()
    out = expanded(out)
    format = exporting.format_of(out, format)
    written = exporting.export(Client(session).read, session, out, format)
    result = {"out": str(out), "format": format, "count": written.count, "notes": written.notes}
    serving = shlex.join(["llama-server", "-m", str(out / "model.gguf"), "--jinja"])
    text = written.said(out, format)
    show(
        result, as_json, text, ok=written.count > 0, following=serving if format == "model" else ""
    )
