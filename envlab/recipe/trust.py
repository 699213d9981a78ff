"""What a recipe reaches with the user's rights, and whether this user has asked for that.

A session carries its recipe, and may be someone else's. So envlab notes, in the user's own state
folder, each Python file, server and key variable that the user has named in a session's recipe.
A stored recipe may use only those.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from envlab.core import local_code
from envlab.core.digests import digest, digest_bytes
from envlab.core.errors import InputError
from envlab.recipe import paths
from envlab.recipe.origin import RecipeOrigin

Tables = dict[str, Any]  # a whole recipe, as data


@dataclass(frozen=True)
class Reach:
    """One thing that a recipe runs or connects to."""

    said: str  # completes "it ..."
    keys: tuple[str, ...]  # of the recipe, which name it
    marks: tuple[str, ...]  # it is trusted if the user has one of these

    @property
    def is_trusted(self) -> bool:
        return any((_folder() / mark).exists() for mark in self.marks)


class Untrusted(InputError):
    """A stored recipe reaches something that this user has never named."""


def reaches(recipe: Tables) -> list[Reach]:
    """Return all that a recipe runs or connects to, beyond envlab and its installed adapters."""
    found = list(_of_benchmark("benchmark", recipe["benchmark"]))
    for benchmark in recipe["chained"]:
        found += _of_benchmark("chained", benchmark)
    for role in ("policy", "teacher"):
        if function := recipe[role]["function"]:
            found.append(_file(f"{role}.function", function.rpartition(":")[0]))
    if command := recipe["policy"]["command"]:
        found.append(_named(f"runs the command {shlex.join(command)}", "policy.command"))
    found += [_file(key, str(file)) for key, file in paths.part_files(recipe)]
    for role in ("policy", "designer", "teacher"):
        if url := recipe[role]["url"]:
            found.append(_server(role, url, recipe[role]["api_key_env"]))
    if recipe["teacher"]["explore"]:
        found.append(_named("lets the search call real tools with any value", "teacher.explore"))
    if recipe["cluster"] and (address := recipe["cluster"]["address"]) != "local":
        found.append(_named(f"joins the Ray cluster at {address}", "cluster.address"))
    return found


def unasked(recipe: Tables, origin: RecipeOrigin) -> list[Reach]:
    """Return what a session's recipe reaches that the user has named neither before nor now."""
    if not origin.from_session:
        return []
    every = reaches(recipe)
    asked = {reach.marks for reach in every if all(map(origin.asks_for, reach.keys))}
    others = (reach for reach in every if reach.marks not in asked and not reach.is_trusted)
    return list({reach.marks: reach for reach in others}.values())


def require(recipe: Tables, origin: RecipeOrigin) -> None:
    """Raise `Untrusted` if a session's recipe would reach something unasked."""
    if found := unasked(recipe, origin):
        raise Untrusted(
            f"This session {sentence(found)}. You have not asked for that on this machine. "
            "If you trust it, run `envlab trust FILE.duckdb`. Or give a recipe of your own."
        )


def grant(recipe: Tables) -> None:
    """Note that the user has asked for all that a recipe reaches."""
    for mark in (mark for reach in reaches(recipe) for mark in reach.marks):
        with suppress(OSError):  # the user is then asked again
            _folder().mkdir(parents=True, exist_ok=True)
            (_folder() / mark).touch()


def sentence(found: list[Reach]) -> str:
    """Return the words that complete "it ...", for all of these."""
    return ", and ".join(dict.fromkeys(reach.said for reach in found))


def _of_benchmark(table: str, benchmark: Tables) -> Iterator[Reach]:
    if (adapter := benchmark["adapter"] or "").endswith(".py"):
        yield _file(f"{table}.adapter", adapter)
    outside = dict(_outside_options(benchmark["options"], ""))
    if outside:  # together, since a key is trusted only with the server that it goes to
        listed = ", ".join(f"{key} = {value}" for key, value in outside.items())
        keys = (f"{table}.options.{key}" for key in outside)
        yield _named(f"gives its adapter {listed}", *keys)
    if benchmark["limits"]["network"]:
        image = benchmark["image"] or "the adapter's image"
        yield _named(f"gives containers of {image} the network", f"{table}.limits.network")


def _outside_options(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Yield the options that may name a server, a module, a program or a variable."""
    if isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _outside_options(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, str):
        is_address = ":" in value and " " not in value
        if is_address or value.startswith(("/", "./", "../", "~")) or key.endswith("_env"):
            yield key, value


def _file(key: str, path: str) -> Reach:
    """A file that the user has named stays trusted when it is edited, and when it is moved."""
    marks = [digest("path", path)]
    with suppress(OSError):
        sources = [digest_bytes(file.read_bytes()) for file in local_code.files(Path(path))]
        marks.append(digest("content", sources))
    return Reach(f"runs the Python file {path}", (key,), tuple(marks))


def _server(role: str, url: str, variable: str | None) -> Reach:
    if not variable:
        return _named(f"sends its prompts to {url}", f"{role}.url")
    said = f"sends its prompts and the key in ${variable} to {url}"
    return _named(said, f"{role}.url", f"{role}.api_key_env")


def _named(said: str, *keys: str) -> Reach:
    return Reach(said, keys, (digest(said),))


def _folder() -> Path:
    return user_state_path("envlab") / "trusted"
