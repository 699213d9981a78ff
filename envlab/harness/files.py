"""Reading the small files that users bring, with errors that name the cause."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json

from envlab.core.errors import InputError
from envlab.core.paths import expanded

T = TypeVar("T")
MAX_BYTES = 4_000_000


class Strict(BaseModel):
    """Plain data that refuses keys it does not know. No error repeats a value: it may be secret."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Return a UTF-8 file's text with plain newlines, or raise `InputError`."""
    path = expanded(path)
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)  # a pipe has no size to ask for
        if len(data) > limit:
            raise InputError(f"{path} is over the limit of {limit // 10**6} MB.")
        return re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 text, at line {line}. Save it as UTF-8.") from error


def read_json(path: Path) -> Any:
    """Return a JSON file's value, or raise `InputError`."""
    return parse_json(read_text(path), path)


def json_lines(path: Path, limit: int) -> Iterator[tuple[str, Any]]:
    """Yield each value of a JSONL file, with its place for messages, or raise `InputError`."""
    text = read_text(path, limit)
    if text.lstrip().startswith("[") or text.lstrip().startswith("{\n"):
        raise InputError(f"{path} is JSON, not JSONL. Write each object on a line of its own.")
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            where = f"{path}, line {number}"
            yield where, parse_json(line, where)


def parse_json(text: str, where: object, *, finite: bool = False) -> Any:
    """Parse JSON of at most 200 levels, so that the value can still be copied."""
    if not text.strip():
        raise InputError(f"{where} is empty.")
    try:
        return from_json(text.encode(), allow_inf_nan=not finite)
    except ValueError as error:
        said = str(error) if "\n" in text else str(error).replace("line 1 ", "")
        raise InputError(f"{where} is not valid JSON: {said}.") from error


class _KeysOnly(GenerateJsonSchema):
    """For a schema of which only the keys are read, so a default that JSON lacks is no news."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012


def validate(kind: type[T], data: Any, where: object) -> T:
    """Return data as `kind`, or raise `InputError` that names `where` and the first fault."""
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(data)
    except ValidationError as error:  # never the cause, since a traceback would show the data
        errors = error.errors()
        first = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            schema = adapter.json_schema(schema_generator=_KeysOnly)
            schemas = [schema, *schema.get("$defs", {}).values()]
            known = {name for schema in schemas for name in schema.get("properties", {})}
            hint = suggest(str(first["loc"][-1]), known - {str(first["loc"][-1])})
            raise InputError(f"{where}: unknown key {key}.{hint}") from None
        if first["type"] == "missing" and isinstance(first["input"], dict):
            given = [str(name) for name in first["input"]]
            near = difflib.get_close_matches(str(first["loc"][-1]), given, n=1, cutoff=0.8)
            hint = f" Is {near[0]} a typo for it?" if near else ""
            raise InputError(f"{where}: the key {key} is missing.{hint}") from None
        message = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{where}: {f'{key}: ' if key else ''}{message}.") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean …?" if a known word is close, and else nothing."""
    close = difflib.get_close_matches(word, sorted(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
