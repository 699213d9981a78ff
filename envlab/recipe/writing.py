"""A recipe as TOML, without the keys that have their defaults or no effect."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from envlab.core.disk import write_whole
from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.recipe.loading import changed
from envlab.recipe.recipe import SHARED, Recipe
from envlab.teachers import default_kinds


def as_toml(recipe: Recipe) -> str:
    """Return the text of a file that loads as this recipe."""
    data = _data(recipe)
    for table, _, key in (key.partition(".") for key in recipe.idle_keys()):
        data.get(table, {}).pop(key, None)  # a file with such a key is refused
    return tomlkit.dumps({name: table for name, table in data.items() if table != {}})


def save_recipe(recipe: Recipe, path: str | Path) -> None:
    """Write a recipe to a new `.toml` file."""
    if (path := expanded(path)).suffix.lower() != ".toml":
        raise InputError(f"A recipe's file ends in .toml, and {path} does not.")
    if path.exists():
        raise InputError(f"Cannot write {path}: File exists. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, as_toml(recipe))  # half a recipe may well load
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def amended(recipe: Recipe, changes: Sequence[str]) -> Recipe:
    """Return a recipe with `KEY=VALUE` changes. A designer that follows the policy still does."""
    new = changed(_data(recipe), changes, "The change")
    return new.with_origin(replace(new.origin, from_session=recipe.origin.from_session))


def _data(recipe: Recipe) -> dict[str, Any]:
    data = recipe.model_dump(mode="json", exclude_defaults=True)
    teacher = data.setdefault("teacher", {})
    teacher["kinds"] = list(recipe.teacher.kinds)
    if recipe.teacher.kinds == default_kinds(teacher, recipe.rigger.use_solutions):
        del teacher["kinds"]
    designer = data.pop("designer", {})
    own = {key: value for key, value in designer.items() if key not in SHARED}
    if Recipe.model_validate(data | {"designer": own}) != recipe:
        own = {"model": recipe.designer.model} | designer
    data |= {"designer": own} if own else {}
    return {key: data[key] for key in Recipe.model_fields if key in data}
