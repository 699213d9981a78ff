"""Commands that go on from rigging: `eval`, `evolve` and `train`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli.common import Changes, Data, Json, progress_bar, show, table
from envlab.cli.sessions import TARGET, Approve, Db, driving, finish, locate
from envlab.core.errors import EnvlabError, InputError

if TYPE_CHECKING:
    from envlab.lab.driver import Driver
    from envlab.lab.session import Session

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
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Finish rigging, let each arm learn, and compare the arms on held-out tasks."""
    evolve(target, db, 1, approve, data, changes, as_json)


def evolve(
    target: Target,
    db: Db = None,
    rounds: Annotated[int, typer.Option(min=1, max=100, help="In all, those done included.")] = 3,
    approve: Who = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Rounds of rig, learn and evaluate, each against the policy as it has become."""
    from envlab.lab import needs
    from envlab.lab.session import Session
    from envlab.learn import tables
    from envlab.learn.results import results

    path, recipe = locate(target, db, data, changes, study=True)
    with Session(path, recipe) as session, driving(session) as driver:
        _leave_reviews(session, approve)
        with progress_bar() as progress:
            needs.fetch_models(session.recipe, progress, study=True)
        driver.evolve(rounds)
        _finish(driver, approve)
        found = results(session.db.query)
    text = [f"{title}\n{table(rows)}" for title, rows in tables.sections(found).items()]
    text.append("\n".join(tables.sentences(found)))
    ok = all(arm["episodes"] for arm in found["arms"].values())
    show({"db": str(session.path), **found}, as_json, "\n\n".join(text).strip(), ok=ok)


def train(
    target: Target,
    db: Db = None,
    steps: Annotated[int, typer.Option(min=1, help="In all, those done included.")] = 20,
    on: Annotated[On, typer.Option(help="Approved stacks, bare tasks, or both.")] = On.harnessed,
    approve: Who = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Train a LoRA with GRPO, and write it as a GGUF."""
    from envlab.lab import needs
    from envlab.lab.session import Session

    path, recipe = locate(target, db, data, changes)
    if recipe is None:
        with Session(path) as session:
            recipe = session.recipe
    with progress_bar() as progress:  # it refuses what cannot be trained, before a session is begun
        needs.fetch_for_training(recipe, progress)
    with Session(path, recipe) as session, driving(session) as driver:
        session.study.grpo  # noqa: B018  (refuses the rest, before hours of rigging)
        if on != On.original:
            _leave_reviews(session, approve)
            _finish(driver, approve)
        lora = session.study.train(on.value, steps)
    text = f"{lora}\nName it in a recipe, under [policy], as lora."
    show({"adapter": str(lora), "db": str(session.path), "steps": steps}, as_json, text)


def _leave_reviews(session: "Session", approve: Approve | None) -> None:
    """What was left for a person is not approved by default."""
    if approve is None and (waiting := session.summary()["waiting"]):
        raise InputError(
            f"Candidates wait for your review ({waiting}). Decide with `envlab open "
            f"{session.path}`, or pass --approve auto or --approve ask."
        )


def _finish(driver: "Driver", approve: Approve | None) -> None:
    finish(driver, approve or Approve.auto)
    for iteration in driver.session.unsettled():
        said = f"Review the waiting candidates with `envlab open {driver.session.path}`"
        raise EnvlabError(f"{(iteration['error'] or said).rstrip('.')}. Then run this again.")
