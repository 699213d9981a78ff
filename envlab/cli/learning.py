"""Commands that go on from rigging: `eval`, `evolve` and `train`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli.common import Changes, Data, Json, progress_bar, show, table
from envlab.cli.sessions import TARGET, Approve, Db, drive, locate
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
    from envlab.lab.session import Session
    from envlab.learn import tables
    from envlab.learn.results import results

    with Session(*locate(target, db, data, changes, study=True)) as session:
        _study(session, approve, lambda driver: driver.evolve(rounds))
        found = results(session.db.query)
    curves = [
        {"Round": row["round"], "Arm": row["arm"], "Success (95%)": tables.success(row)}
        for row in found["curves"] * (found["round"] > 1)
    ]
    parts = [tables.part_cells(found, by) for by in ("splits", "kinds")]
    cells = [
        curves,
        tables.training_cells(found),
        *parts,
        tables.arm_cells(found),
        tables.difference_cells(found),
    ]
    text = [*map(table, filter(None, cells)), "\n".join(tables.sentences(found))]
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
    from envlab.lab.recipe import Recipe
    from envlab.lab.session import Session
    from envlab.learn import training

    def by_grpo(recipe: Recipe) -> Recipe:
        return recipe.model_copy(update={"learn": recipe.learn.model_copy(update={"by": "grpo"})})

    def work() -> bool:
        loras.append(session.study.train(on, steps))
        return False

    def plan(driver: "Driver") -> None:
        driver.then = work

    loras: list[Path] = []
    path, recipe = locate(target, db, data, changes)
    if recipe is None:
        with Session(path) as session:
            recipe = session.recipe
    training.require(recipe.policy)
    with Session(path, by_grpo(recipe)) as session:
        _study(session, approve, plan)
    text = f"{loras[0]}\nName it in a recipe, under [policy], as lora."
    show({"adapter": str(loras[0]), "db": str(session.path), "steps": steps}, as_json, text)


def _study(session: "Session", approve: Approve | None, plan: "Callable[[Driver], None]") -> None:
    from envlab.lab import needs

    if approve is None and (waiting := session.summary()["waiting"]):
        raise InputError(
            f"Candidates wait for your review ({waiting}). Decide with `envlab open "
            f"{session.path}`, or pass --approve auto or --approve ask."
        )
    with progress_bar() as progress:
        needs.fetch_models(session.recipe, progress, study=True)
    drive(session, approve or Approve.auto, plan)
    for iteration in session.unsettled():
        said = f"Review the waiting candidates with `envlab open {session.path}`"
        raise EnvlabError(f"{(iteration['error'] or said).rstrip('.')}. Then run this again.")
