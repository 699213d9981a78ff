"""Commands that go on from rigging: `eval`, `evolve`, `harden` and `train`."""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli import following
from envlab.cli.common import (
    Changes,
    Data,
    Hours,
    Json,
    Policy,
    is_session,
    progress_bar,
    show,
    stored_recipe_of,
    titled,
    with_policy,
)
from envlab.cli.progress import say
from envlab.cli.sessions import TARGET, Approve, Db, finish, locate, opened, timed, unattended
from envlab.cli.teacher import Teacher, with_teacher
from envlab.core.errors import EnvlabError, InputError
from envlab.core.paths import expanded
from envlab.core.text import counted

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe
    from envlab.service.scheduler import Scheduler
    from envlab.session.session import OpenSession

# After `--hours`, the last score may take this share of them, or these seconds.
CLOSING = 0.1
LEAST_CLOSING = 120
Target = Annotated[str, typer.Argument(metavar=TARGET)]
Who = Annotated[
    Approve | None,
    typer.Option(
        "--approve", metavar="ask|auto|later", help="Who decides on new cards. By default, auto."
    ),
]


class On(StrEnum):
    harnessed = "harnessed"
    original = "original"
    mixed = "mixed"


def evaluate(
    target: Target,
    db: Db = None,
    approve: Who = None,
    policy: Policy = None,
    data: Data = None,
    changes: Changes = None,
    teacher: Teacher = None,
    hours: Hours = None,
    as_json: Json = False,
) -> None:
    """Teach: finish rigging, let each arm learn, and compare the arms on held-out tasks."""
    changes = with_teacher(with_policy(changes, policy), teacher)
    located = locate(target, db, data, changes, learning=True)
    _compare(located, lambda recipe: recipe.learn.rounds, approve, hours, as_json)


def evolve(
    target: Target,
    db: Db = None,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, help="In all, those done included. 3, or learn.rounds if more."
        ),
    ] = None,
    approve: Who = None,
    policy: Policy = None,
    data: Data = None,
    changes: Changes = None,
    teacher: Teacher = None,
    hours: Hours = None,
    as_json: Json = False,
) -> None:
    """Rounds of rig, learn and evaluate, each against the policy as it has become."""
    changes = with_teacher(with_policy(changes, policy), teacher)
    located = locate(target, db, data, changes, learning=True)
    _compare(located, lambda recipe: rounds or max(3, recipe.learn.rounds), approve, hours, as_json)


def harden(
    session: Annotated[Path, typer.Argument(metavar="FILE.duckdb")],
    db: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The new session. By default FILE-hardened.duckdb."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=100, help="In all, those done included.")] = 4,
    approve: Who = None,
    data: Data = None,
    changes: Changes = None,
    teacher: Teacher = None,
    hours: Hours = None,
    as_json: Json = False,
) -> None:
    """Teach a session's model to recover from the conditions that break it, in a new session."""
    from envlab.service.client import Client
    from envlab.store import iterations, loras

    session = expanded(session)
    path = expanded(db) if db else session.with_stem(f"{session.stem}-hardened")
    if not is_session(session):
        raise InputError("harden takes the file of a session, which `score` or `eval` has written.")
    if path.resolve() == session.resolve():
        raise InputError("--db names a new session, so that this one keeps its figures.")
    # A recipe with fewer rounds than the session has begun would make it learn them again.
    begun = Client(path).read(iterations.current_round) if path.exists() else 0
    hardening = ["designer.kind=stress", f"learn.rounds={max(rounds, begun)}"]
    if trained := Client(session).read(loras.result):
        hardening.append(f"policy.lora={json.dumps(str(trained.lora), ensure_ascii=False)}")
    recipe = stored_recipe_of(session, data, [*hardening, *with_teacher(changes, teacher)])
    _compare((path, recipe), lambda recipe: rounds, approve, hours, as_json)


def _compare(
    located: "tuple[Path, Recipe | None]",
    rounds: "Callable[[Recipe], int]",
    approve: Approve | None,
    hours: float | None,
    as_json: bool,
) -> None:
    from envlab import store
    from envlab.recipe import requirements
    from envlab.scoring.results import comparison
    from envlab.scoring.stress import stress_tables
    from envlab.session import learning
    from envlab.views import stress, tables

    def prepare(session: "OpenSession") -> None:
        session.resume_for_review()
        _leave_reviews(session, approve)
        session.tasks_to_score(held_out=True)  # it refuses a mistake before a long download
        with progress_bar() as progress:
            requirements.fetch_models(session.playing, progress, learning=True)
        learning.prepare_rounds(session, rounds(session.recipe))

    with opened(*located, prepare=prepare) as session, unattended(session) as scheduler:
        scheduler.evolve(rounds(session.recipe))
        with timed(scheduler, hours):
            _finish(scheduler, approve)
        if hours and scheduler.is_out_of_time:
            with scheduler.within(max(LEAST_CLOSING, CLOSING * 3600 * hours)):
                learning.score_last_learned(session, scheduler.job())
        found = comparison(session.db)
        stressed = stress_tables(session.db)
        has_model = store.loras.result(session.db) is not None
    text = titled(tables.sections(found) | stress.of_arms(stressed, found.round))
    text.append("\n".join(tables.sentences(found)))
    if not found.arms:
        text.append("No round was learned and scored in that time.")
    command = following.command("export", session.path, "report.html")
    if has_model:
        command = following.take_model(session.path)
    if errors := sum(point.errors for point in found.curves):
        said = (
            f"{counted(errors, 'held-out episode')} ended in an error, so the results have holes."
        )
        say(f"{said} The same command plays those of the last round again.")
    ok = not errors and all(arm.episodes for arm in found.arms.values())
    result = {
        "db": str(session.path),
        **found.model_dump(),
        "stress": [own.model_dump() for own in stressed if own.round == found.round],
        "stopped": scheduler.is_out_of_time,
        "next": command,
    }
    show(result, as_json, "\n\n".join(filter(None, text)), ok=ok, following=command)


def train(
    target: Target,
    db: Db = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="Of GRPO, those done included. 20, or none for imitation alone."),
    ] = None,
    on: Annotated[
        On,
        typer.Option(
            metavar="harnessed|original|mixed", help="Approved stacks, bare tasks, or both."
        ),
    ] = On.harnessed,
    approve: Who = None,
    data: Data = None,
    changes: Changes = None,
    teacher: Teacher = None,
    hours: Hours = None,
    as_json: Json = False,
) -> None:
    """Train a LoRA by imitation or GRPO, and write it as a GGUF."""
    from envlab.session.learning import LoraTraining
    from envlab.store import Arm, loras

    def prepare(session: "OpenSession") -> None:
        with progress_bar() as progress:
            LoraTraining(session, steps).prepare(progress)
        if on != On.original:
            _leave_reviews(session, approve)

    located = locate(target, db, data, with_teacher(changes, teacher))
    with opened(*located, prepare=prepare) as session, unattended(session) as scheduler:
        training = LoraTraining(session, steps)
        lora = None
        with timed(scheduler, hours):
            if on != On.original:
                _finish(scheduler, approve)
            if not scheduler.is_out_of_time:
                lora = training.train(Arm(on), scheduler.job())
        if lora is None and (unfinished := loras.newest(session.db, Arm(on))):
            lora = str(unfinished.lora)
    text = "No update was made in that time."
    if lora:
        text = f"{lora}\nName it in a recipe, under [policy], as lora. Or take the model."
    result = {
        "adapter": lora,
        "db": str(session.path),
        "steps": training.plan.steps,
        "stopped": scheduler.is_out_of_time,
    }
    show(result, as_json, text, following=following.take_model(session.path) if lora else "")


def _leave_reviews(session: "OpenSession", approve: Approve | None) -> None:
    """Refuse to approve, by default, what was left for a person."""
    if approve is None and (waiting := session.summary()["waiting"]):
        raise InputError(
            f"Candidates wait for your review ({waiting}). Decide with `envlab open "
            f"{session.path}`, or pass --approve auto or --approve ask."
        )


def _finish(scheduler: "Scheduler", approve: Approve | None) -> None:
    from envlab.store import iterations

    finish(scheduler, approve or Approve.auto)
    if scheduler.is_out_of_time:
        return
    for iteration in iterations.unfinished(scheduler.session.db):
        said = f"Review the waiting candidates with `envlab open {scheduler.session.path}`"
        raise EnvlabError(f"{(iteration.error or said).rstrip('.')}. Then run this again.")
