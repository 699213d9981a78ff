"""From an adapter's address to an instance of it."""

import importlib
import inspect
import logging
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from envlab.core import local_code, wire
from envlab.core.boundary import Misfit, blaming, checked, place, plain
from envlab.core.environment import Environment
from envlab.core.errors import BenchmarkError, InputError
from envlab.core.file_reads import FileReads
from envlab.core.records import (
    About,
    Action,
    Evaluation,
    Observation,
    Picture,
    State,
    Task,
    Tool,
    Transition,
)

log = logging.getLogger(__name__)
MAX_ANSWER = 8_000_000  # bytes of JSON, for an observation and for a state
BOUNDED = ("reset", "observe", "step", "get_env_state")
BEFORE_PLAY = ("about", "tasks")
RETURNS: dict[str, Any] = {
    "about": About,
    "tasks": list[Task],
    "tools": list[Tool],
    "current_tools": list[Tool],
    "reset": Observation,
    "observe": Observation,
    "step": Transition,
    "evaluate": Evaluation,
    "get_env_state": State,
    "save_state": State,
    "picture": Picture | None,
    "fingerprint": str | None,
    **dict.fromkeys(("admissible", "solution", "solution_from_here"), list[Action] | None),
}
# By the class of a user's file. Each instance has a class of its own.
_reads: WeakKeyDictionary[type, FileReads] = WeakKeyDictionary()


def load(address: str) -> type[Environment]:
    """Return the adapter class at `module:Class`, or the only one in a Python file."""
    with blaming(lambda said: InputError(f"{address} does not load: {said}")):
        if not address.endswith(".py"):
            module, name = address.split(":")
            adapter: type[Environment] = getattr(importlib.import_module(module), name)
            return adapter
        reads = FileReads(Path(address).parent)
        with reads.watching(in_play=False):
            names = local_code.run(Path(address), "user_adapter")
    found = {
        value
        for value in names.values()
        if inspect.isclass(value)
        and issubclass(value, Environment)
        and value.__module__ == "user_adapter"
    }
    if len(found) != 1:
        raise InputError(
            f"{address} must define one subclass of Environment, not {len(found)}. "
            "`Name = envlab.from_tools(...)` defines one."
        )
    [adapter] = found
    _reads[adapter] = reads
    return adapter


def create(adapter: type[Environment], data: str | None, options: dict[str, Any]) -> Environment:
    """Return an instance of an adapter, after checking its options."""
    if inspect.isabstract(adapter):
        missing = ", ".join(sorted(adapter.__abstractmethods__))
        raise InputError(f"{adapter.__name__} lacks these methods: {missing}.")
    parameters = inspect.signature(adapter).parameters
    known = list(parameters)[1:]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if not takes_any and (unknown := sorted(set(options) - set(known))):
        listed = ", ".join(known) or "none"
        raise InputError(f"{adapter.__name__} has no option {unknown[0]!r}. Its options: {listed}.")
    with blaming(BenchmarkError), _watching(adapter, in_play=False):
        return adapter(Path(data) if data else None, **options)


def call(env: Environment, method: str, *args: Any) -> Any:
    """Call an adapter's method, check its result, and turn a failure into `BenchmarkError`."""
    if method == "files_opened":
        return _reads[type(env)].report() if type(env) in _reads else {}
    with blaming(BenchmarkError), _watching(type(env), in_play=method not in BEFORE_PLAY):
        value = env.about if method == "about" else getattr(env, method)(*args)
    if method not in RETURNS:  # its result stays on the host
        return value
    try:
        value = _checked(method, value)
        size = len(wire.encode(value))
    except Misfit as misfit:
        raise BenchmarkError(
            f"{method}() returns a wrong value: {misfit}{_place(env, method)}."
        ) from misfit
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BenchmarkError(
            f"What {method}() returns is not plain data: {error}{_place(env, method)}."
        ) from error
    if method in BOUNDED and size > MAX_ANSWER:
        raise BenchmarkError(f"What {method}() returns is over {MAX_ANSWER // 10**6} MB.")
    return value


def close(env: Environment) -> None:
    """Close an adapter. A failure is only logged, since its episodes are over."""
    try:
        with blaming(BenchmarkError, but=BenchmarkError):
            env.close()
    except BenchmarkError as error:
        log.warning("%s did not close: %s", type(env).__name__, error)


def _watching(adapter: type, *, in_play: bool) -> AbstractContextManager[None]:
    reads = _reads.get(adapter)
    return reads.watching(in_play=in_play) if reads else nullcontext()


def _place(env: Environment, method: str) -> str:
    """Say where the user has written a method. `Replayed` only hands on what two others return."""
    for name in (method, {"reset": "start", "step": "act"}.get(method, method)):
        code = getattr(getattr(env, name, None), "__code__", None)
        if code and not local_code.is_library(code.co_filename):
            return place(code.co_filename, code.co_firstlineno)
    return ""


def _checked(method: str, value: Any) -> Any:
    if isinstance(value, Evaluation) and value.score is None:
        value = replace(value, score=float(plain(value.success) == 1))
    value = checked(value, RETURNS[method])
    if method == "about" and (least := min(value.max_steps, value.parallel)) < 1:
        raise BenchmarkError(f"About's max_steps and parallel must be at least 1, not {least}.")
    if method == "tasks":
        for task, count in Counter(task.id for task in value).most_common(1):
            if count > 1:
                raise BenchmarkError(f"tasks() gives the id {task!r} to {count} tasks.")
    return value
