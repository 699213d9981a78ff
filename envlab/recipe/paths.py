"""The paths in a recipe's data."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from envlab.core.paths import expanded
from envlab.llm import filenames
from envlab.loop.finding import KINDS, file_of, is_file, short_name
from envlab.loop.settings import LEARNER

MODEL_KEYS = ("model", "embedder")  # each a name, or else a file
PATH_KEYS = ("data", "lora", "template", "logs")
PYTHON_KEYS = ("name", "adapter", "contract")  # each a path if it ends in .py
TABLES = ("benchmark", "policy", "designer", "teacher", "skills")
PART_KEYS = [f"{kind.table}.{kind.key}" for kind in KINDS]


def anchor(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the paths absolute, from `folder`, so that a session opens from anywhere."""
    for table, key, text in _texts(data):
        path = folder / expanded(text)
        if key in MODEL_KEYS:
            if table.get("url") or not (path.is_file() or (path / "config.json").is_file()):
                continue
            if len(filenames.parts(path)) > 1:  # a link's name finds the others
                _set(table, key, str(path.parent.resolve() / path.name))
                continue
        if key not in PYTHON_KEYS or text.endswith(".py"):
            _set(table, key, str(path.resolve()))
    _replace_in_command(data, partial(_anchored, folder))
    _replace_in_parts(data, lambda text: str((folder / expanded(text)).resolve()))
    return data


def replace(data: dict[str, Any], change: Callable[[str], str]) -> None:
    """Replace each text that may be a path, those among an adapter's options too."""
    for table, key, text in _texts(data):
        _set(table, key, change(text))
    _replace_in_parts(data, change)
    _replace_in_command(data, change)
    for table in _tables(data):
        for key, value in table.get("options", {}).items():
            if isinstance(value, str):
                table["options"][key] = change(value)


def part_files(data: dict[str, Any]) -> Iterator[tuple[str, Path]]:
    """Yield the file of each of the user's own parts, with the key that names it."""
    for kind in KINDS:
        for name in _part_names(data[kind.table][kind.key]):
            if is_file(name):
                yield f"{kind.table}.{kind.key}", file_of(name)


def name_the_same_parts(key: str, first: Any, second: Any) -> bool:
    """Return whether two values of a key differ only in the folders of their parts' files."""
    if key not in PART_KEYS:
        return False
    first_names = [Path(name).name for name in _part_names(first)]
    return first_names == [Path(name).name for name in _part_names(second)]


def _replace_in_command(data: dict[str, Any], change: Callable[[str], str]) -> None:
    policy = data.get("policy")
    if not isinstance(policy, dict):
        return
    words = policy.get("command")
    if isinstance(words, str):
        with suppress(ValueError):  # the recipe's validation says what is wrong
            words = shlex.split(words)
    if isinstance(words, list | tuple):
        policy["command"] = [change(word) if isinstance(word, str) else word for word in words]


def _anchored(folder: Path, word: str) -> str:
    """A link is not followed, or a virtual environment's Python would become the system's."""
    path = os.path.abspath(folder / os.path.expanduser(word))  # noqa: PTH100, PTH111
    return path if os.path.isfile(path) else word  # noqa: PTH113


def _part_names(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [str(name) for name in value]
    return LEARNER.findall(str(value))


def _replace_in_parts(data: dict[str, Any], change: Callable[[str], str]) -> None:
    for kind in KINDS:
        table = data.get(kind.table)
        if not isinstance(table, dict):
            continue
        names = _part_names(table.get(kind.key))
        if any(map(is_file, names)):
            names = [
                f"{change(str(file_of(name)))}:{short_name(name)}" if is_file(name) else name
                for name in names
            ]
            table[kind.key] = "+".join(names) if isinstance(table[kind.key], str) else names


def _tables(data: dict[str, Any]) -> list[dict[str, Any]]:
    tables = [data.get(name) for name in TABLES]
    if isinstance(chained := data.get("chained"), list):
        tables += chained
    return [table for table in tables if isinstance(table, dict)]


def _texts(data: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Yield each table and key that may hold a path, with that path."""
    for table in _tables(data):
        for key in (*MODEL_KEYS, *PATH_KEYS, *PYTHON_KEYS):
            if isinstance(text := table.get(key), str):
                yield table, key, text
        if isinstance(function := table.get("function"), str) and ":" in function:
            yield table, "function", function.rpartition(":")[0]


def _set(table: dict[str, Any], key: str, path: str) -> None:
    table[key] = f"{path}:{table[key].rpartition(':')[2]}" if key == "function" else path
