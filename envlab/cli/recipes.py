"""Commands that write a recipe: `recipe` and `init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from envlab.cli.common import (
    Changes,
    Data,
    Json,
    Policy,
    bare_recipe,
    is_session,
    recipe_of,
    show,
    stored_recipe_of,
    with_policy,
)
from envlab.core.paths import expanded


def recipe(
    name: Annotated[str, typer.Argument(metavar="RECIPE|BENCHMARK|FILE.duckdb")],
    save: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A new file.")] = None,
    policy: Policy = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Print a recipe with its estimated time and memory, or save it. A session's, too."""
    from envlab.recipe import doctor, writing
    from envlab.recipe.loading import recipes
    from envlab.runtime.settings import installed

    changes = with_policy(changes, policy)
    if name not in recipes() and (name in installed() or name.endswith(".py")):
        found = bare_recipe(name, data, changes)
    elif is_session(expanded(name)):
        found = stored_recipe_of(expanded(name), data, changes)
    else:
        found = recipe_of(name, data, changes)
    if save:
        writing.save_recipe(found, save)
    toml = writing.as_toml(found)
    estimates = {cost.name: cost.detail for cost in doctor.costs(found)}
    notes = "".join(f"\n# {label}: {' '.join(text.split())}" for label, text in estimates.items())
    text = toml + notes + (f"\n# Saved as {save}." if save else "")
    show({"recipe": found.model_dump(mode="json"), "estimates": estimates}, as_json, text)


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Write a small working project: tools, tasks, a check and a recipe."""
    from envlab.recipe import project

    names = project.write(expanded(folder))
    verify = "envlab verify recipe.toml --search --limit 40"
    following = f"cd {shlex.quote(str(expanded(folder)))} && {verify}"
    text = f"Wrote {', '.join(names)} to {folder}. Try them as they are, or put your own task in."
    show(
        {"folder": str(folder), "files": names, "next": following},
        as_json,
        text,
        following=following,
    )
