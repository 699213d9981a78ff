"""The JSON objects of a file, each with the words that say where it is."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from envlab.core.errors import ComponentError, InputError
from envlab.core.paths import expanded
from envlab.harness.files import parse_json, read_text

MAX_FILE = 100_000_000  # bytes. It is stored in one transaction, which must fit in memory
MAX_LINE = 16_000_000  # characters
JsonObject = dict[str, Any]


class Loose(BaseModel):
    """The part of an upstream record that envlab reads. Other keys are passed over."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


def files_of(path: Path) -> list[Path]:
    """Return the JSON and JSONL files of a folder, or else the path itself."""
    if not (path := expanded(path)).is_dir():
        return [path]
    named = (file for file in path.glob("[!.]*") if file.suffix.lower() in (".json", ".jsonl"))
    if not (found := sorted(file for file in named if file.is_file())):
        raise InputError(f"{path} holds no .json or .jsonl file.")
    if sum(file.stat().st_size for file in found) > MAX_FILE:
        raise InputError(f"{path} is over the limit of {MAX_FILE // 10**6} MB.")
    return found


def read_records(path: Path, limit: int = MAX_FILE) -> Iterator[tuple[str, JsonObject]]:
    """Yield each object of a JSONL or JSON file, with its place in words."""
    text = read_text(path, limit)
    for where, value in _lines(text, path) if _is_jsonl(text, path) else _items(text, path):
        if not isinstance(value, dict):
            raise InputError(f"{where}: expected a JSON object.")
        yield where, value


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put `where` before the message of an error in the block."""
    try:
        yield
    except (InputError, ComponentError) as error:
        raise InputError(f"{where}: {error}") from error


def _is_jsonl(text: str, path: Path) -> bool:
    first, _, rest = text.strip().partition("\n")
    with suppress(InputError):
        if rest and isinstance(_value(first, path), dict):
            return True
    return path.suffix.lower() == ".jsonl" and first.startswith('{"')  # even if that line is bad


def _lines(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.removeprefix("\ufeff").strip():  # joined files keep their marks
            where = f"{path}, line {number}"
            yield where, _value(line, where)


def _items(text: str, path: Path) -> list[tuple[str, Any]]:
    value = _value(text, path)
    if isinstance(value, list) and value:
        return [(f"{path}, item {number}", item) for number, item in enumerate(value, 1)]
    return [(str(path), value)]


def _value(text: str, where: object) -> Any:
    if len(text) > MAX_LINE:
        raise InputError(f"{where} is over the limit of {MAX_LINE:,} characters for one value.")
    return parse_json(text, where)
