"""`import --candidates`: a user's own stacks, put up for a verdict in an old session or a new."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from envlab.cli.common import bare_recipe, recipe_of, show, stored_recipe_of
from envlab.cli.progress import say
from envlab.core.errors import InputError
from envlab.core.text import counted

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe
    from envlab.session.ideas import Brought

NOT_RIGGED = "tasks.rig=false"


@dataclass(frozen=True)
class WantedImport:
    """What the flags say of the session's recipe."""

    recipe: str | None
    benchmark: str | None
    data: Path | None
    changes: list[str]


def import_candidates(
    file: Path,
    path: Path,
    task: str | None,
    wanted: WantedImport,
    antidote: str | None,
    as_json: bool,
) -> None:
    """Add the candidates, and print how many were new."""
    from envlab.recipe import trust
    from envlab.service import sources
    from envlab.service.client import Client
    from envlab.service.messages import Bring
    from envlab.session import recent

    brought = sources.read(file, task)
    notes = []
    if not path.exists():
        recipe = _recipe(file, brought, wanted)
        added = _begin(path, recipe, brought, antidote)
        if recipe.origin.from_session and (reaches := trust.reaches(recipe.model_dump())):
            notes.append(f"It has the recipe of {file}, so it {trust.sentence(reaches)}.")
    else:
        if wanted.recipe or wanted.data or wanted.changes:
            _require_same(path, _recipe(file, brought, wanted))
        added = Client(path).change(Bring(brought, antidote, judge=False))
    recent.remember(path)
    lines = [f"Warning ({problem.code}): {problem.message}" for problem in brought.problems]
    lines.append(f"New in {path}: {counted(len(added), 'candidate')}.")
    for note in notes:
        say(note)
    lines.append(f"Get their verdicts with: envlab run {path}")
    result = {"db": str(path), "candidates": len(added), "problems": brought.problems}
    show(result, as_json, "\n".join(lines))


def _recipe(file: Path, brought: "Brought", wanted: WantedImport) -> "Recipe":
    """Return the named recipe, or that of the session which they are from, or else defaults."""
    from envlab.runtime.settings import installed

    changes = [NOT_RIGGED, *wanted.changes]
    if wanted.recipe:
        return recipe_of(wanted.recipe, wanted.data, changes)
    if brought.recipe:
        return stored_recipe_of(file, wanted.data, changes)
    stacks = [stack for _, stack in brought.stacks]
    name = wanted.benchmark or next((stack.benchmark for stack in stacks), None)
    if not (name and (wanted.benchmark or name in installed())):  # a stack may name no file
        raise InputError(f"Give --recipe, to say which benchmark {file} is for.")
    if tasks := list(dict.fromkeys(stack.task for stack in stacks)):
        changes.insert(0, f"tasks.ids={json.dumps(tasks, ensure_ascii=False)}")
    return bare_recipe(name, wanted.data, changes)


def _begin(path: Path, recipe: "Recipe", brought: "Brought", antidote: str | None) -> list[int]:
    """Make the session. It needs no model yet, and no file is left if a stack is refused."""
    from envlab.loop.review import Review
    from envlab.recipe import resumption, trust
    from envlab.session.ideas import ideas
    from envlab.store import Database

    with recipe.benchmarks() as benchmarks:
        found = ideas(brought, recipe, benchmarks, antidote)
    trust.grant(recipe.model_dump())
    with closing(Database(path, create=True)) as db, db.transaction():
        resumption.save(db, recipe)
        return Review(db, 0, 1).bring(found)


def _require_same(path: Path, recipe: "Recipe") -> None:
    from envlab.recipe.recipe import is_placement
    from envlab.recipe.resumption import GROWING

    keys = stored_recipe_of(path, None, None).changes(recipe)
    asked = {key for key in keys if recipe.origin.asks_for(key)} - {"tasks.rig", "tasks.ids"}
    if changed := [
        key for key in keys if key in asked or not (key in GROWING or is_placement(key))
    ]:
        raise InputError(
            f"{path} has another {', '.join(changed[:4])}. "
            "Leave out --recipe and --set, or name a new session file."
        )
