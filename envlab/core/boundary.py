"""Where other people's code enters: what it returns is checked, and what it raises is blamed."""

import json
import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from envlab.core.errors import Cancelled, EnvlabError
from envlab.core.local_code import is_library
from envlab.core.records import Action

SCALARS = (str, int, float, bool, type(None))


class Misfit(Exception):
    """A value is not of the type that was asked for. The message completes a sentence."""

    def __init__(self, wanted: str, value: object) -> None:
        super().__init__()
        self.path = ""
        shown = f" {value!r:.40}" if value is not None and type(value) in SCALARS else ""
        got = "None" if value is None else type(value).__name__
        self.said = f"must be {wanted}, not {got}{shown}"

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'it'} {self.said}"


@contextmanager
def blaming(
    error: Callable[[str], Exception], *, but: type[Exception] = EnvlabError
) -> Iterator[None]:
    """Turn whatever the block raises into `error`, `SystemExit` too. `but` passes as it is."""
    try:
        yield
    except (but, Cancelled, KeyboardInterrupt):
        raise
    except BaseException as raised:
        said = f"{type(raised).__name__}: {raised}".removesuffix(": ")
        raise error(said + _raised_at(raised)) from raised


def place(file: str, line: int | None) -> str:
    """Return the words that follow a message about this line of a file."""
    return f" ({Path(file).name}, line {line})"


def _raised_at(error: BaseException) -> str:
    """Name the last line of the user's own code that an error has come through."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if not is_library(file) and not file.startswith("<"):
            return place(file, line)
    return ""


def checked(value: Any, kind: Any) -> Any:
    """Return a copy of a value as `kind`, or raise `Misfit`.

    NumPy values become Python's own, and a null in an optional field becomes its default.
    """
    if kind is Any:
        return plain(value)
    if type(value) is kind and kind in (str, int, bool):
        return value
    value = _native(value)
    (origin, arguments) = _parts(kind)
    if origin is UnionType:
        return None if value is None else checked(value, arguments[0])
    if origin in (list, tuple) and isinstance(value, list | tuple):
        return origin(_within(f"[{n}]", item, arguments[0]) for n, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return plain(value)
    if origin is Literal and value in arguments:
        return value
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, kind):
        given = ((f, getattr(value, f.name)) for f in _fields(kind))
        kept = ((f, v) for f, v in given if v is not None or _required(f))
        return kind(**{f.name: _within(f".{f.name}", v, f.type) for f, v in kept})
    if kind is str and isinstance(value, str):
        return value
    if kind is bool and (value is None or (isinstance(value, int | float) and value in (0, 1))):
        return bool(value)
    if kind is int and isinstance(value, int):
        return int(value)
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    names = {float: "a finite number", Literal: " or ".join(map(repr, arguments))}
    raise Misfit(names.get(origin or kind) or (origin or kind).__name__, value)


def checked_action(value: Any) -> Action:
    """Return a value as an action that can be stored, or raise `Misfit`."""
    action: Action = checked(value, Action)
    for name, argument in action.kwargs.items():
        try:
            json.dumps({name: argument}, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise Misfit("an Action of JSON values", argument) from error
    return action


def plain(value: Any) -> Any:
    """Return a copy of nested lists and dicts, with Python's own values in place of NumPy's."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, dict):
        return {_native(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return _native(value)


def _native(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _within(place: str, value: Any, kind: Any) -> Any:
    try:
        return checked(value, kind)
    except Misfit as misfit:
        misfit.path = place + misfit.path
        raise


def _required(field: "Field[Any]") -> bool:
    return field.default is MISSING and field.default_factory is MISSING


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


_fields = cache(fields)
