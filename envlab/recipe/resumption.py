"""Settles the recipe that a session goes on with, after the user has changed it."""

import os
from operator import attrgetter
from pathlib import Path
from typing import Any

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.files import validate
from envlab.loop.selection import Selection
from envlab.recipe import paths
from envlab.recipe.origin import RecipeOrigin
from envlab.recipe.recipe import Recipe
from envlab.store import Database, meta

SELECTION = tuple(f"tasks.{key}" for key in (*Selection.model_fields, "rig"))
SIZE = (*SELECTION, "rigger.attempts")  # a session may get more of these
GROWING = (*SIZE, "tasks.seeds", "designer.context", "designer.tokens")
# These keys only say where something is. Whether that is still the same is told by its content.
ROLE_KEYS = {"model", "lora", "template", "function", "command", "contract", "url", "logs"}
TEACHING = ("teacher.kinds", "teacher.budget", "teacher.explore")  # part of the teachers' hash
BENCHMARK_KEYS = {"adapter", "data", "options"}


def settled(db: Database | None, given: Recipe | None) -> Recipe:
    """Return the recipe to go on with: the given one, if it describes the stored experiment."""
    stored = db and stored_recipe(db)
    if not (db and stored):
        if given is None:
            raise InputError("This session was never begun. Start it from its recipe.")
        return given
    if given is None:
        return stored
    same_benchmark = given.benchmark.name == stored.benchmark.name
    if same_benchmark and given.benchmark.data is None:
        given = _unless_asked(given, stored, ["benchmark.data"])  # it need not be said again
    iterations = store.iterations.every(db)
    player = store.episodes.player(db)
    unplayed = not player or player.failed
    if unplayed and all(iteration.imported for iteration in iterations):  # `import` made it
        if iterations and not same_benchmark:
            raise refusal(db, ["benchmark.name"])
        return given
    if given.policy.is_model and not given.origin.asks_for("policy.model", "policy.url"):
        given = _unless_asked(given, stored, ["policy.function", "policy.command"])
    if first := meta.FIRST_RECIPE.get(db):  # it still resumes the session that has outgrown it
        began = validate(Recipe, first, db.path)
        unchanged = [key for key in SIZE if attrgetter(key)(given) == attrgetter(key)(began)]
        given = _unless_asked(given, stored, unchanged)
    changed = stored.differences(given)
    if fixed := [key for key in changed if key not in GROWING and not is_known_by_content(key)]:
        raise refusal(db, fixed)
    return given


def kept_values(given: Recipe, settled: Recipe) -> list[str]:
    """Return a line that says where a session keeps values of its own, if it does."""
    changes = given.changes(settled)
    kept = [f"{key} = {own}" for key, (_, own) in changes.items() if key != "benchmark.data"]
    if not kept:
        return []
    return [f"This session goes on with its own {', '.join(kept)}. --set overrides that."]


def is_known_by_content(key: str) -> bool:
    """Return whether a key names a file, a folder or a server, or is an adapter's option."""
    if key in TEACHING:
        return True
    table, *rest = key.split(".")
    if table == "chained":
        rest = rest[1:]  # its number
    names = BENCHMARK_KEYS if table in ("benchmark", "chained") else ROLE_KEYS
    return bool(rest) and rest[0] in names


def refusal(db: Database, keys: list[str], why: str = "") -> InputError:
    """Return the error for a recipe that does not fit a session."""
    return InputError(
        f"{db.path.name} was begun with another {', '.join(keys[:4])}. {why}"
        "Name a new session file, or open this one without a recipe."
    )


def stored_recipe(db: Database) -> Recipe | None:
    """Return a session's recipe. If the session has moved, so have the files that it names."""
    if (data := meta.RECIPE.get(db)) is None:
        return None
    if (then := meta.FOLDER.get(db)) and then != str(now := db.path.resolve().parent):
        paths.replace(data, lambda path: _moved(path, Path(then), now))
    return validate(Recipe, data, db.path).with_origin(RecipeOrigin(from_session=True))


def save(db: Database, recipe: Recipe) -> None:
    """Store a session's recipe, and the folder from which its paths were found."""
    values: dict[meta.Key[Any], Any] = {
        meta.RECIPE: recipe.model_dump(mode="json"),
        meta.FOLDER: str(db.path.resolve().parent),
    }
    for key, value in values.items():
        if key.get(db) != value:
            key.set(db, value)


def _moved(path: str, then: Path, now: Path) -> str:
    """Return the path that lies to the session as this one did, if anything is there."""
    if not Path(path).is_absolute():
        return path
    beside = Path(os.path.normpath(now / os.path.relpath(path, then)))
    return str(beside) if beside.exists() else path


def _unless_asked(given: Recipe, stored: Recipe, keys: list[str]) -> Recipe:
    """Return `given` with the stored values of those keys that no `--set` has named."""
    for key in keys:
        if not given.origin.asks_for(key):
            table, name = key.split(".")
            settings = getattr(given, table).model_copy(update={name: attrgetter(key)(stored)})
            given = given.model_copy(update={table: settings})
    return given
