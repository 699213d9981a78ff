"""From a TOML file, and the changes of `--set`, to a recipe."""

import copy
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.harness.files import read_text, suggest, validate
from envlab.recipe import paths
from envlab.recipe.origin import RecipeOrigin
from envlab.recipe.recipe import Recipe

DEFAULTS = Recipe.model_validate({"benchmark": {"name": ""}}).flat()
SECRETS = (
    "api_key",
    "apikey",
    "access_token",
    "auth_token",
    "secret_key",
)  # ends of options' names


def recipes() -> dict[str, Path]:
    """Return the recipes' files by name: the built-in ones, and those in `sessions/`."""
    folders = (Path(str(files("envlab.sessions"))), Path("sessions"))
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def own_recipes() -> list[str]:
    """Return the names of the user's recipes, in the working folder and just under it."""
    built_in = Path(str(files("envlab.sessions"))).resolve()
    found = []
    for path in [*sorted(Path().glob("*.toml")), *sorted(Path().glob("[!.]*/*.toml"))]:
        with suppress(InputError):
            if path.parent.resolve() != built_in and "[benchmark]" in read_text(path):
                found.append(path.stem if path.parent == Path("sessions") else str(path))
    return found


def load_recipe(name: str | Path, changes: Sequence[str] = ()) -> Recipe:
    """Return a recipe by name or path, with `changes` such as `policy.temperature=1`."""
    known = recipes()
    path = known.get(str(name)) or expanded(name)
    if not path.is_file():
        hint = suggest(str(name), known) or f" There are: {', '.join(known)}."
        raise InputError(f"There is no recipe {str(name)!r}.{hint}")
    try:
        data = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    recipe = changed(paths.anchor(data, path.parent), changes, path.name)
    # A change may well leave a key of the file without effect, and a file may keep its skills.
    written = [key for key in _keys(data) if not key.startswith("skills.")]
    idle_as_written = _idle_keys(data) if changes else recipe.idle_keys()
    _refuse_idle(recipe, [key for key in written if key in idle_as_written], path.name)
    return recipe


def changed(data: dict[str, Any], changes: Sequence[str], origin: object) -> Recipe:
    """Return the recipe of TOML data with `changes`, whose paths start at the working folder."""
    new = change(copy.deepcopy(data), changes)
    asked = {key_of(text) for text in changes}
    if "benchmark.name" in asked and str(new["benchmark"].get("name")).endswith(".py"):
        new["benchmark"].pop("adapter", None)  # the file is the adapter
        asked.add("benchmark.adapter")
    recipe = validate(Recipe, paths.anchor(new, Path.cwd()), origin)
    recipe = recipe.with_origin(RecipeOrigin(asked=frozenset(asked)))
    _refuse_idle(recipe, [key for key in _keys(new) if recipe.origin.asks_for(key)], "--set")
    _refuse_secrets(recipe, origin)
    _keep_keys_with_their_servers(dict(_values(data)), recipe)
    return recipe


def change(data: dict[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    """Apply `KEY=VALUE` changes to TOML data, and return it. `KEY-` removes a key."""
    for text in changes:
        key = key_of(text)
        *tables, last = key.split(".")
        table = data
        for name in tables:
            if not isinstance(table := table.setdefault(name, {}), dict):
                raise InputError(f"Cannot set {key}: {name} is not a table.")
        if "=" in text:
            table[last] = _value(text.partition("=")[2])
        elif last in table or _is_known(key):
            table.pop(last, None)
        else:
            raise InputError(f"Cannot remove {key}: there is no such key.{suggest(key, DEFAULTS)}")
    return data


def key_of(change: str) -> str:
    """Return the key that a change sets or removes."""
    key, equals, _ = change.partition("=")
    if not (equals or key.endswith("-")):
        raise InputError(f"Expected KEY=VALUE, such as policy.temperature=1, not {change!r}.")
    return (key if equals else key[:-1]).strip()


def _value(written: str) -> Any:
    try:
        return tomllib.loads(f"value = {written}")["value"]
    except tomllib.TOMLDecodeError:
        return written  # a word or a path needs no quotes


def _is_known(key: str) -> bool:
    """Return whether recipes have such a key or table. Commands on a benchmark omit its table."""
    names = (f"{key}.", f"benchmark.{key}.")
    return any(
        f"{known}.".startswith(names) for known in [*DEFAULTS, "chained", "benchmark.options"]
    )


def _values(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _values(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _keys(data: dict[str, Any]) -> list[str]:
    return [key for key, _ in _values(data)]


def _idle_keys(data: dict[str, Any]) -> dict[str, str]:
    """Return the idle keys of a file, or none if it is whole only with its changes."""
    try:
        return validate(Recipe, data, "").idle_keys()
    except InputError:
        return {}


def _refuse_idle(recipe: Recipe, keys: list[str], origin: str) -> None:
    idle = recipe.idle_keys()
    values = recipe.flat()
    for key in keys:
        if key in idle and values[key] != DEFAULTS[key]:
            raise InputError(
                f"{origin}: {key} can have no effect, since {idle[key]}. Leave it out."
            )


def _refuse_secrets(recipe: Recipe, origin: object) -> None:
    for key, value in recipe.flat().items():
        if value and isinstance(value, str) and key.lower().endswith(SECRETS):
            raise InputError(
                f"{origin}: {key} looks like a secret, and a session stores its recipe. "
                "Put it in an environment variable, and let the option name that."
            )


def _keep_keys_with_their_servers(before: dict[str, Any], recipe: Recipe) -> None:
    """Refuse a change of address that would take a key along to another server."""
    after = recipe.flat()
    for key, variable in after.items():
        table, _, name = key.rpartition(".")
        if not (name.endswith("_env") and variable and before.get(key) == variable):
            continue
        old = before.get(f"{table}.url")
        new = after.get(f"{table}.url")
        moved = old and new and urlsplit(str(old))[:2] != urlsplit(str(new))[:2]
        if moved and not recipe.origin.asks_for(key):
            raise InputError(
                f"{key} names the key of {old}, and {table}.url now leads elsewhere. "
                f"Add --set {key}=VARIABLE for the new server, or --set {key}- for no key."
            )
