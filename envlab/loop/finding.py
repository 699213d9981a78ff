"""Finds a part's class: by the name of a built-in module, or as FILE.py:Class."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import UnionType
from typing import Any, Generic, TypeVar, cast, get_args, get_origin, get_type_hints

from envlab.core import local_code
from envlab.core.boundary import blaming
from envlab.core.errors import InputError
from envlab.harness.files import suggest
from envlab.loop.criterion import Criterion
from envlab.loop.learner import Learner
from envlab.loop.part import Part
from envlab.loop.proposer import Proposer
from envlab.loop.teacher import Teacher

P = TypeVar("P", bound=Part)


@dataclass(frozen=True)
class Kind(Generic[P]):
    """One of the four interfaces, and where its parts are named and found."""

    interface: type[P]
    method: str  # that every part must have
    package: str  # of the built-in parts, one module each
    table: str  # this and the next say where a recipe names them
    key: str

    def names(self) -> list[str]:
        """Return the names of the built-in parts."""
        return _modules(self.package)

    def built_in(self, name: str) -> type[P]:
        """Return the class in a built-in part's module, or raise `ValueError`."""
        if name not in self.names():
            hint = suggest(name, self.names()) or f" There are: {', '.join(self.names())}."
            raise ValueError(
                f"{self.table}.{self.key}: {name!r} is neither built in nor FILE.py:Class.{hint}"
            )
        module = import_module(f"{self.package}.{name}")
        [found] = [
            value
            for value in vars(module).values()
            if self._is_part(value) and value.__module__ == module.__name__
        ]
        return cast(type[P], found)

    def load(self, named: str) -> type[P]:
        """Run a user's file, and return its class, or raise `InputError`."""
        file = file_of(named)
        name = short_name(named)
        interface = f"envlab.{self.interface.__name__}"
        if not file.is_file():
            raise InputError(f"{self.table}.{self.key} names {file}, which does not exist.")
        with blaming(lambda said: InputError(f"{file} does not load: {said}")):
            found = local_code.run(file, "user_part").get(name)
        if found is None or not self._is_part(found):
            raise InputError(f"{file} has no subclass of {interface} named {name}.")
        if getattr(found, self.method) is getattr(self.interface, self.method):
            raise InputError(f"{name} in {file} lacks the method {self.method} of {interface}.")
        return self._guarded(found)

    def _is_part(self, value: object) -> bool:
        return inspect.isclass(value) and issubclass(value, self.interface)

    def _guarded(self, part: type[P]) -> type[P]:
        """Return a subclass whose failures and wrong results name the user's code."""
        methods = {
            name: _guard(getattr(part, name), get_type_hints(declared)["return"], part.__name__)
            for name, declared in inspect.getmembers(self.interface, inspect.isfunction)
            if not name.startswith("_") and getattr(part, name) is not declared
        }
        return type(part.__name__, (part,), methods)


PROPOSERS = Kind(Proposer, "propose", "envlab.proposers", table="designer", key="kind")
CRITERIA = Kind(Criterion, "judge", "envlab.criteria", table="rigger", key="objective")
TEACHERS = Kind(Teacher, "plan", "envlab.teachers", table="teacher", key="kinds")
LEARNERS = Kind(Learner, "learn", "envlab.learners", table="learn", key="by")
KINDS: tuple[Kind[Any], ...] = (PROPOSERS, CRITERIA, TEACHERS, LEARNERS)


def is_file(named: str) -> bool:
    """Return whether a part is named as FILE.py:Class."""
    return named.rpartition(":")[0].endswith(".py")


def file_of(named: str) -> Path:
    """Return the file in FILE.py:Class."""
    return Path(named.rpartition(":")[0])


def short_name(named: str) -> str:
    """Return a built-in part's name, or the class in FILE.py:Class."""
    return named.rpartition(":")[2]


@functools.cache
def _modules(package: str) -> list[str]:
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def _guard(method: Callable[..., Any], returns: Any, owner: str) -> Callable[..., Any]:
    called = f"{owner}.{method.__name__}"

    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        with blaming(lambda said: InputError(f"{called} raised {said}")):
            value = method(*args, **kwargs)
        if not _fits(value, returns):
            raise InputError(f"{called} must return {_said(returns)}, not {value!r:.60}.")
        return value

    return guarded


def _fits(value: object, kind: Any) -> bool:
    origin = get_origin(kind)
    if origin is UnionType:
        return any(_fits(value, option) for option in get_args(kind))
    if origin is list:
        return isinstance(value, list) and all(_fits(item, get_args(kind)[0]) for item in value)
    return isinstance(value, origin or kind)


def _said(kind: Any) -> str:
    if get_origin(kind) is UnionType:
        return " or ".join(map(_said, get_args(kind)))
    if get_origin(kind) is list:
        return f"a list of {_said(get_args(kind)[0])}"
    return str(kind.__name__).replace("NoneType", "None")
