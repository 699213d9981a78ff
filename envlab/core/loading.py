"""From an adapter's address to an instance of it."""

import importlib
import inspect
import runpy
from pathlib import Path
from typing import Any

from envlab.core import wire
from envlab.core.environment import Environment
from envlab.core.errors import BenchmarkError, EnvlabError, InputError
from envlab.core.records import About, Evaluation, Observation, Transition

MAX_ANSWER = 8_000_000  # bytes of JSON, for an observation and for a state
BOUNDED = ("reset", "observe", "step", "get_env_state")
RETURNS: dict[str, type] = {
    "about": About,
    "tasks": list,
    "tools": list,
    "reset": Observation,
    "observe": Observation,
    "step": Transition,
    "evaluate": Evaluation,
    "get_env_state": dict,
    "save_state": dict,
}


def load(address: str) -> type[Environment]:
    """Return the adapter class at `module:Class`, or the only one in a Python file."""
    if not address.endswith(".py"):
        module, name = address.split(":")
        adapter: type[Environment] = getattr(importlib.import_module(module), name)
        return adapter
    try:
        names = runpy.run_path(address, run_name="user_adapter")
    except Exception as error:  # the user's own file can raise anything
        raise InputError(f"{address} does not load: {type(error).__name__}: {error}") from error
    found = [
        value
        for value in names.values()
        if inspect.isclass(value)
        and issubclass(value, Environment)
        and value.__module__ == "user_adapter"
    ]
    if len(found) != 1:
        raise InputError(f"{address} must define one subclass of Environment, not {len(found)}.")
    return found[0]


def create(adapter: type[Environment], data: str | None, options: dict[str, Any]) -> Environment:
    """Return an instance of an adapter, after checking its options."""
    if inspect.isabstract(adapter):
        missing = ", ".join(sorted(adapter.__abstractmethods__))
        raise InputError(f"{adapter.__name__} lacks these methods: {missing}.")
    known = list(inspect.signature(adapter).parameters)[1:]
    if unknown := sorted(set(options) - set(known)):
        listed = ", ".join(known) or "none"
        raise InputError(f"{adapter.__name__} has no option {unknown[0]!r}. Its options: {listed}.")
    try:
        return adapter(Path(data) if data else None, **options)
    except EnvlabError:
        raise
    except Exception as error:  # whatever an adapter raises is the benchmark's fault
        raise blame(error) from error


def call(env: Environment, method: str, *args: Any) -> Any:
    """Call an adapter's method, check its result, and turn a failure into `BenchmarkError`."""
    try:
        value = env.about if method == "about" else getattr(env, method)(*args)
    except EnvlabError:
        raise
    except Exception as error:
        raise blame(error) from error
    if not isinstance(value, wanted := RETURNS.get(method, object)):
        raise BenchmarkError(
            f"{method}() must return {wanted.__name__}, not {type(value).__name__}."
        )
    try:
        size = len(wire.encode(value)) if method in RETURNS else 0  # the rest stay on the host
    except (TypeError, ValueError, RecursionError) as error:
        raise BenchmarkError(f"What {method}() returns is not plain data: {error}.") from error
    if method in BOUNDED and size > MAX_ANSWER:
        raise BenchmarkError(f"What {method}() returns is over {MAX_ANSWER // 10**6} MB.")
    return value


def blame(error: Exception) -> BenchmarkError:
    return BenchmarkError(f"{type(error).__name__}: {error}")
