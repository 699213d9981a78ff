"""Commands that go on from rigging: `eval`, `evolve` and `train`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli.common import (
    Changes,
    Data,
    Json,
    Policy,
    counting,
    progress_bar,
    say,
    show,
    titled,
    with_policy,
)
from envlab.cli.sessions import TARGET, Approve, Db, finish, locate, opened, unattended
from envlab.core.errors import EnvlabError, InputError
from envlab.core.text import counted

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe
    from envlab.service.scheduler import Scheduler
    from envlab.session.session import OpenSession

Target = Annotated[str, typer.Argument(metavar=TARGET)]
Who = Annotated[
    Approve | None,
    typer.Option("--approve", help="Who decides on what is still to be rigged. By default, auto."),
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
    as_json: Json = False,
) -> None:
    """Finish rigging, let each arm learn, and compare the arms on held-out tasks."""
    changes = with_policy(changes, policy)
    _compare(target, db, lambda recipe: recipe.learn.rounds, approve, data, changes, as_json)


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
    as_json: Json = False,
) -> None:
    """Rounds of rig, learn and evaluate, each against the policy as it has become."""
    _compare(
        target,
        db,
        lambda recipe: rounds or max(3, recipe.learn.rounds),
        approve,
        data,
        with_policy(changes, policy),
        as_json,
    )


def _compare(
    target: str,
    db: Path | None,
    rounds: "Callable[[Recipe], int]",
    approve: Approve | None,
    data: Path | None,
    changes: list[str] | None,
    as_json: bool,
) -> None:
    from envlab.recipe import requirements
    from envlab.scoring.results import comparison
    from envlab.session import learning
    from envlab.views import tables

    def prepare(session: "OpenSession") -> None:
        session.resume_for_review()
        _leave_reviews(session, approve)
        session.tasks_to_score(held_out=True)  # it refuses a mistake before a long download
        with progress_bar() as progress:
            requirements.fetch_models(session.playing, progress, learning=True)
        learning.prepare_rounds(session, rounds(session.recipe))

    path, recipe = locate(target, db, data, changes, learning=True)
    with opened(path, recipe, prepare=prepare) as session, unattended(session) as scheduler:
        scheduler.evolve(rounds(session.recipe))
        _finish(scheduler, approve)
        found = comparison(session.db)
    text = titled(tables.sections(found))
    text.append("\n".join(tables.sentences(found)))
    if errors := sum(point.errors for point in found.curves):
        said = (
            f"{counted(errors, 'held-out episode')} ended in an error, so the results have holes."
        )
        say(f"{said} The same command plays those of the last round again.")
    ok = not errors and all(arm.episodes for arm in found.arms.values())
    show({"db": str(session.path), **found.model_dump()}, as_json, "\n\n".join(text).strip(), ok=ok)


def train(
    target: Target,
    db: Db = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="Of GRPO, those done included. 20, or none for imitation alone."),
    ] = None,
    on: Annotated[On, typer.Option(help="Approved stacks, bare tasks, or both.")] = On.harnessed,
    approve: Who = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Train a LoRA by imitation or GRPO, and write it as a GGUF."""
    from envlab.rollout.job import Job
    from envlab.session.learning import LoraTraining
    from envlab.store import Arm

    def prepare(session: "OpenSession") -> None:
        with progress_bar() as progress:
            LoraTraining(session, steps).prepare(progress)
        if on != On.original:
            _leave_reviews(session, approve)

    located = locate(target, db, data, changes)
    with opened(*located, prepare=prepare) as session, unattended(session) as scheduler:
        if on != On.original:
            _finish(scheduler, approve)
        training = LoraTraining(session, steps)
        lora = training.train(Arm(on), Job(listener=counting()))
    text = f"{lora}\nName it in a recipe, under [policy], as lora."
    show(
        {"adapter": str(lora), "db": str(session.path), "steps": training.plan.steps}, as_json, text
    )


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
    for iteration in iterations.unfinished(scheduler.session.db):
        said = f"Review the waiting candidates with `envlab open {scheduler.session.path}`"
        raise EnvlabError(f"{(iteration.error or said).rstrip('.')}. Then run this again.")
