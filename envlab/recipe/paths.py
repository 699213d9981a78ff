"""The paths in a recipe's data."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from envlab.core.paths import expanded
from envlab.llm import filenames

MODEL_KEYS = ("model", "embedder")  # each a name, or else a file
PATH_KEYS = ("data", "lora", "template")
PYTHON_KEYS = ("name", "adapter", "contract")  # each a path if it ends in .py
TABLES = ("benchmark", "policy", "designer", "teacher", "skills")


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
    return data


def replace(data: dict[str, Any], change: Callable[[str], str]) -> None:
    """Replace each text that may be a path, those among an adapter's options too."""
    for table, key, text in _texts(data):
        _set(table, key, change(text))
    for table in _tables(data):
        for key, value in table.get("options", {}).items():
            if isinstance(value, str):
                table["options"][key] = change(value)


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
