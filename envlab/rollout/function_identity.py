"""Tells one Python function from another: by its code, and by the values that it is bound to."""

import functools
import hashlib
import io
import logging
import os
import random
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from envlab.core.local_code import is_library

SCALARS = (type(None), bool, int, float, complex, bytes)
# Their state differs from run to run, and says nothing of how the function plays.
ONLY_BY_TYPE = (
    random.Random,
    np.random.Generator,
    np.random.RandomState,
    logging.Logger,
    io.IOBase,
    threading.Thread,
    type(os.environ),
)
NOT_BEHAVIOUR = {"__module__", "__dict__", "__weakref__", "__firstlineno__", "__doc__", "_abc_impl"}


def name_of(function: object) -> str:
    """Return the name by which a user knows a function."""
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def digest(function: object) -> str:
    """Return the hash of a function's code, and of all the code and values that it reaches.

    Where its file lies, its comments and its line numbers do not count.
    """
    total = hashlib.sha256()
    for token in _Walk().tokens(function):
        total.update(len(token).to_bytes(8) + token)
    return total.hexdigest()[:16]


class _Walk:
    """Goes through all that a value refers to. It keeps a list, since models nest deeply."""

    def __init__(self) -> None:
        self.seen: dict[int, tuple[int, object]] = {}  # holds each object, so that no id returns
        self.folders: set[str] = set()  # of the user's files

    def tokens(self, root: object) -> Iterator[bytes]:
        waiting = [root]
        while waiting:
            value = waiting.pop()
            if type(value) in SCALARS:
                yield value if isinstance(value, bytes) else repr(value).encode()
            elif type(value) is str or isinstance(value, PurePath):
                yield ascii(self._without_folder(str(value))).encode()
            elif id(value) in self.seen:
                yield b"again %d" % self.seen[id(value)][0]
            else:
                if not isinstance(value, tuple | frozenset):  # Python shares equal ones at will
                    self.seen[id(value)] = len(self.seen), value
                parts = self._parts(value)
                yield f"{type(value).__qualname__} {len(parts)}".encode()
                waiting += reversed(parts)

    def _without_folder(self, text: str) -> str:
        """Make a path that was built from `__file__` the same wherever the project lies."""
        for folder in sorted(self.folders, key=len, reverse=True):
            if text == folder or text.startswith(folder + os.sep):
                return text.removeprefix(folder)
        return text

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, ONLY_BY_TYPE):
            return []
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, BuiltinFunctionType):
            return [value.__name__, value.__self__]
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return _class_parts(value)
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget]
        if type(value) in (set, frozenset):
            return sorted(digest(item) for item in value)
        if type(value) in (list, tuple):
            return list(value)
        if type(value) is dict:
            return [part for pair in list(value.items()) for part in pair]
        return [type(value), *_state_of(value)]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        cells = [_content(cell) for cell in function.__closure__ or ()]
        code = function.__code__
        if is_library(code.co_filename):  # a decorator's closure may hold the user's function
            own = [cell for cell in cells if callable(cell)]
            return [function.__module__, function.__qualname__, *own]
        if os.path.isabs(code.co_filename):  # noqa: PTH117
            self.folders.add(str(PurePath(code.co_filename).parent))
        names = sorted(_names(code))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += cells
        used += [sys.modules[name] for name in names if _is_users(sys.modules.get(name))]
        bound = [function.__defaults__, function.__kwdefaults__, vars(function)]
        return [code, *bound, *used, *_attributes(used, names)]


def _names(code: CodeType) -> set[str]:
    """Return the globals and attributes that some code names, in its inner functions too."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names, inner))


def _attributes(values: list[Any], names: list[str]) -> list[Any]:
    """Return what the user's own modules among the values hold under these names."""
    modules = [value for value in values if _is_users(value)]
    found = []
    for module in modules:  # the list grows as it is read
        for attribute in (vars(module)[name] for name in names if name in vars(module)):
            found.append(attribute)
            if _is_users(attribute) and attribute not in modules:
                modules.append(attribute)
    return found


def _is_users(module: object) -> bool:
    if not isinstance(module, ModuleType) or module.__name__.partition(".")[0] == "envlab":
        return False
    places = [vars(module).get("__file__"), *vars(module).get("__path__", ())]
    return any(place and not is_library(place) for place in places)


def _class_parts(kind: type) -> list[Any]:
    module = sys.modules.get(kind.__module__)
    from_library = module is not None and kind.__module__ != "__main__" and not _is_users(module)
    if from_library:
        return [kind.__module__, kind.__qualname__]
    members = {name: value for name, value in vars(kind).items() if name not in NOT_BEHAVIOUR}
    return [kind.__qualname__, kind.__bases__, members]


def _state_of(value: Any) -> list[Any]:
    """Return what pickling would save of an object, or else its attributes."""
    wrapped = [value.__wrapped__] if "__wrapped__" in getattr(value, "__dict__", {}) else []
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # such as a lock or a connection
        is_mapping = isinstance(value, Mapping)
        return [dict(value) if is_mapping else getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced, *wrapped]
    arguments, *rest = reduced[1:]
    return [arguments, *(list(part) if isinstance(part, Iterator) else part for part in rest)]


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
