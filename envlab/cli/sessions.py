"""Commands on a session: `open`, `run` and `sql`."""

import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli import following
from envlab.cli.common import (
    OUT_OF_TIME,
    Changes,
    Data,
    Hours,
    Json,
    Policy,
    is_session,
    progress_bar,
    recipe_of,
    say_warning,
    seconds_left,
    show,
    stored_recipe_of,
    table,
    with_policy,
)
from envlab.cli.permissions import granted
from envlab.cli.progress import progress, say
from envlab.cli.teacher import Teacher, with_teacher
from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.core.text import counted

if TYPE_CHECKING:
    from envlab.loop.review import Decision
    from envlab.recipe.recipe import Recipe
    from envlab.service.scheduler import Scheduler
    from envlab.session.session import OpenSession
    from envlab.store import Card, Iteration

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
    policy: Policy = None,
    data: Data = None,
    changes: Changes = None,
    teacher: Teacher = None,
) -> None:
    """Open the lab. If a run holds the session, attach to it."""
    from envlab.core.threads import in_background
    from envlab.service.client import Client

    changes = with_teacher(with_policy(changes, policy), teacher)
    client = Client(*locate(target, db, data, changes)) if target else None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The lab needs a terminal. `envlab run` works without one.")
    opening = client and in_background(client.connect)  # the two processes load side by side
    os.environ.setdefault("TEXTUAL_FPS", "120")  # a key's answer waits for two or three frames
    from envlab.tui.app import Lab

    if opening:
        opening.result()
    gc.freeze()  # or each full collection walks all that was imported, and a key waits for it
    gc.set_threshold(50_000)  # a frame makes thousands of objects, and few cycles
    while Lab(client).run():  # it asks for the Start screen
        client = None


def run(
    target: Annotated[str, typer.Argument(metavar=TARGET)],
    db: Db = None,
    approve: Annotated[
        Approve,
        typer.Option(
            metavar="ask|auto|later", help="Who decides: you now, the verdict, or you in the lab."
        ),
    ] = Approve.ask,
    policy: Policy = None,
    data: Data = None,
    changes: Changes = None,
    teacher: Teacher = None,
    hours: Hours = None,
    as_json: Json = False,
) -> None:
    """Run the rigger without a screen. The same --db again goes on where it stopped."""
    located = locate(target, db, data, with_teacher(with_policy(changes, policy), teacher))
    with (
        opened(*located, prepare=lambda session: session.resume_for_review()) as session,
        unattended(session) as scheduler,
    ):
        with timed(scheduler, hours):
            finish(scheduler, approve)
        summary = session.summary()
    text = (
        "{done} of {iterations} iterations done, {episodes} episodes ({errors} errors). "
        "Candidates: {candidates} written, {accepted} accepted, {approved} approved, "
        "{waiting} waiting for review."
    ).format(**summary)
    is_ready = summary["approved"] and not (summary["waiting"] or summary["failed"])
    command = following.command("eval" if is_ready else "open", session.path)
    show(summary, as_json, text, ok=not summary["failed"], following=command)


def sql(file: Path, query: str, as_json: Json = False) -> None:
    """Read-only SQL on a session, also while a run is going."""
    from envlab.service.client import Client
    from envlab.store import Database

    rows = Client(file).read(Database.query, query)
    show(rows, as_json, table(rows))


def trust(
    file: Annotated[Path, typer.Argument(metavar="FILE.duckdb")], as_json: Json = False
) -> None:
    """Let a session from elsewhere run its Python files, and reach its servers with your keys."""
    from envlab.recipe import trust

    recipe = stored_recipe_of(expanded(file), None, None).model_dump()
    reaches = trust.reaches(recipe)
    trust.grant(recipe)
    if not all(reach.is_trusted for reach in reaches):
        raise InputError("Cannot write to envlab's state folder. Check $XDG_STATE_HOME.")
    text = f"You now trust {file}. It {trust.sentence(reaches)}."
    result = {"trusted": list(dict.fromkeys(reach.said for reach in reaches))}
    show(result, as_json, text if reaches else f"{file} runs no file and names no server.")


@contextmanager
def opened(
    path: Path,
    recipe: "Recipe | None",
    *,
    prepare: "Callable[[OpenSession], object]",
    rigs: bool = True,
) -> "Iterator[OpenSession]":
    """Open a session for a command, whose checks are in `prepare`."""
    from envlab import store
    from envlab.session.session import OpenSession, remove

    is_new = not expanded(path).exists()
    session = OpenSession(path, recipe, rigs=rigs, prepare=prepare, listener=say_warning)
    with ExitStack() as afterwards, session:
        try:
            yield session
        except InputError:  # such as a context that the first prompt does not fit
            if is_new and not store.episodes.count(session.db):
                afterwards.callback(remove, session.path)
            raise


@contextmanager
def unattended(session: "OpenSession", only_reads: bool = False) -> "Iterator[Scheduler]":
    """Work without a screen, while a lab may attach."""
    from envlab.service.channel import serving
    from envlab.service.scheduler import Scheduler
    from envlab.service.service import SessionService
    from envlab.service.status import Pace
    from envlab.session import recent
    from envlab.store import meta

    recent.remember(session.path)
    scheduler = Scheduler(session, Pace.RUN, progress)
    try:
        with serving(session.path, SessionService(scheduler), only_reads=only_reads):
            yield scheduler
        if trimmed := session.summary()["trimmed"]:
            said = f"{counted(trimmed, 'prompt')} had to be trimmed, as the view `trims` lists"
            say_warning(f"{said}. A larger policy.context would hold more of an episode.")
        for line in (meta.WARNINGS.get(session.db) or {}).get(meta.OF_DESIGNER, []):
            say_warning(line)
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept, and the same command goes on from it.")
        raise
    except Exception:
        logging.getLogger(__name__).exception("The run stopped")
        raise


@contextmanager
def timed(scheduler: "Scheduler", hours: float | None) -> Iterator[None]:
    """End the block's work when `--hours` are up, and say so."""
    with scheduler.within(seconds_left(hours)):
        yield
    if scheduler.is_out_of_time:
        say(OUT_OF_TIME)


def finish(scheduler: "Scheduler", approve: Approve) -> None:
    """Work until nothing is left that needs no person, and say what each task has come to."""
    from envlab import store
    from envlab.loop.review import auto
    from envlab.loop.round import review
    from envlab.views import formatting

    def report(iteration: "Iteration") -> None:
        if iteration.phase.automatic and scheduler.session.jobs.active and not iteration.error:
            return  # the steps of tasks that run together could not be followed
        db = scheduler.session.db
        diagnosis = store.designer.diagnosis(db, iteration.id)
        candidates = store.candidates.of_iteration(db, iteration.id)
        name = f"{iteration.control} {iteration.task}" if iteration.control else iteration.task
        news = f"{name}: {iteration.error or formatting.progress(iteration, diagnosis, candidates)}"
        # A teacher's hundreds of tasks share a few cards, so only a task's own card gets a line.
        if iteration.error or (candidates and candidates[-1].verdict and not candidates[-1].card):
            say(news)
        rigged = formatting.rigged(store.iterations.progress(db), scheduler.seconds_a_task())
        progress(f"{rigged} {news}")

    try:
        scheduler.finish({Approve.ask: _ask, Approve.auto: auto}.get(approve), report)
    except KeyboardInterrupt:
        if approve is Approve.auto:  # or the next run would take them for a person's to review
            for card in store.candidates.waiting(scheduler.session.db):
                review(card, auto, scheduler.session.review)
        raise


def locate(
    target: str,
    db: Path | None,
    data: Path | None,
    changes: list[str] | None,
    *,
    learning: bool = False,
    rigs: bool = True,
) -> "tuple[Path, Recipe | None]":
    """Return the session file, and the recipe if one is named or changed. Download its models."""
    if is_session(path := expanded(target)):
        if db:
            raise InputError("--db goes with a recipe, not with a session file.")
        if not path.exists():
            raise InputError(f"There is no session file {target}.")
        return path, stored_recipe_of(path, data, changes) if data or changes else None
    from envlab.recipe import requirements
    from envlab.session import recent

    recipe = recipe_of(target, data, changes)
    if rigs and (allowed := granted(recipe)):
        recipe = recipe_of(target, data, [*(changes or ()), *allowed])
    path = db or recent.default_path(target)
    wanted = {"learning": learning, "rigs": rigs}
    if requirements.absent_models(recipe, **wanted):
        for problem in [] if path.exists() else requirements.problems(recipe, rigs=rigs):
            raise InputError(problem)  # before a long download
        with progress_bar() as progress:
            requirements.fetch_models(recipe, progress, **wanted)
    return path, recipe


def _ask(card: "Card") -> "Decision | None":
    from envlab.loop.review import Decision
    from envlab.views.formatting import card_text

    say("\n" + card_text(card))
    while True:
        say("Approve? a: approve, r REASON: reject, l: later")
        line = sys.stdin.readline()
        key, _, reason = line.strip().partition(" ")
        if not line or key == "l":
            return None
        if key in ("a", "r"):
            return Decision(key == "a", reason)
