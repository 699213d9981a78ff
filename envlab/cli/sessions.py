"""Commands on a session: `open`, `run` and `sql`."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from envlab.cli.common import Changes, Data, Json, progress_bar, recipe_of, say, show, table
from envlab.core.errors import InputError
from envlab.core.paths import expanded

if TYPE_CHECKING:
    from envlab.lab.driver import Driver
    from envlab.lab.recipe import Recipe
    from envlab.lab.session import Decision, Session

TARGET = "RECIPE|FILE.duckdb"
Db = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The session. By default sessions/RECIPE.duckdb."),
]


class Approve(StrEnum):
    ask = "ask"
    auto = "auto"
    later = "later"


def open_lab(
    target: Annotated[str | None, typer.Argument(metavar=TARGET)] = None,
    db: Db = None,
    data: Data = None,
    changes: Changes = None,
) -> None:
    """Open the lab. If a run holds the session, attach to it."""
    from envlab.core.threads import in_background
    from envlab.lab.client import Client

    client = Client(*locate(target, db, data, changes)) if target else None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The lab needs a terminal. `envlab run` works without one.")
    opening = client and in_background(client.connect)  # the two processes load side by side
    from envlab.tui.app import Lab

    if opening:
        opening.result()
    gc.freeze()  # or each full collection walks all that was imported, and a key waits for it
    Lab(client).run()


def run(
    target: Annotated[str, typer.Argument(metavar=TARGET)],
    db: Db = None,
    approve: Annotated[
        Approve, typer.Option(help="Who decides: you now, the verdict, or you in the lab.")
    ] = Approve.ask,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Run the rigger without a screen. The same --db again goes on where it stopped."""
    from envlab.lab.session import Session

    with Session(*locate(target, db, data, changes)) as session, driving(session) as driver:
        finish(driver, approve)
        summary = session.summary()
    text = (
        "{done} of {iterations} iterations done, {episodes} episodes ({errors} errors). "
        "Candidates: {candidates} written, {accepted} accepted, {approved} approved, "
        "{waiting} waiting for review.\nSee them with: envlab open {db}"
    ).format(**summary)
    show(summary, as_json, text, ok=not summary["failed"])


def sql(file: Path, query: str, as_json: Json = False) -> None:
    """Read-only SQL on a session, also while a run is going."""
    from envlab.lab import client

    rows = client.query(file, query)
    show(rows, as_json, table(rows))


@contextmanager
def driving(session: "Session") -> "Iterator[Driver]":
    """Work without a screen, while a lab may attach."""
    from envlab.lab import recent
    from envlab.lab.channel import serving
    from envlab.lab.desk import Desk
    from envlab.lab.driver import Driver

    recent.remember(session.path)
    driver, session.workshop.live.listener = Driver(session, "run"), say
    try:
        with serving(session.path, Desk(driver)):
            yield driver
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept, and the same command goes on from it.")
        raise


def finish(driver: "Driver", approve: Approve) -> None:
    from envlab.lab import reading, words
    from envlab.lab.session import auto

    def report(iteration: dict[str, Any]) -> None:
        name = " ".join(filter(None, [iteration["control"], iteration["task"]]))
        history = reading.history(driver.session.db, iteration["id"])
        say(f"{name}: {iteration['error'] or words.news(iteration, history)}")

    driver.finish({Approve.ask: _ask, Approve.auto: auto}.get(approve), report)


def locate(
    target: str, db: Path | None, data: Path | None, changes: list[str] | None, study: bool = False
) -> "tuple[Path, Recipe | None]":
    """The session file and its recipe, whose models are then on disk."""
    path = expanded(target)
    if path.suffix == ".duckdb" or (path.is_file() and path.suffix.lower() != ".toml"):
        if db or data or changes:
            raise InputError("--db, --data and --set go with a recipe, not with a session file.")
        if not path.exists():
            raise InputError(f"There is no session file {target}.")
        return path, None
    from envlab.lab import needs, recent

    recipe, path = recipe_of(target, data, changes), db or recent.default_path(target)
    if needs.absent_models(recipe, study=study):
        if not path.exists() and (problems := needs.problems(recipe)):  # before a long download
            raise InputError(problems[0])
        with progress_bar() as progress:
            needs.fetch_models(recipe, progress, study=study)
    return path, recipe


def _ask(card: dict[str, Any]) -> "Decision | None":
    from envlab.lab import words
    from envlab.lab.session import Decision

    say("\n" + words.card_text(card))
    while True:
        say("Approve? a: approve, r REASON: reject, l: later")
        line = sys.stdin.readline()
        key, _, reason = line.strip().partition(" ")
        if not line or key == "l":
            return None
        if key in ("a", "r"):
            return Decision(key == "a", reason)
