"""Action strings, such as `fill('12', 'text')`. They are parsed, and never run as code."""

import ast
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

LENIENT = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)  # click(12) is click('12')
BIDS = "In place of bid, write the number that the page shows beside the element, in quotes."


class Refused(Exception):
    """The action cannot be done. The message is for the agent."""


def perform(text: str, performer: object) -> None:
    """Call the public method of `performer` that `text` names."""
    name, args, kwargs = _parse(text)
    kind: type = type(performer)
    known = _actions(kind)
    if name not in known:
        raise Refused(f"There is no action {name}. The actions are {', '.join(known)}.")
    try:
        known[name](performer, *args, **kwargs)
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise Refused(f"{problem}. Expected {_usage(known[name])}.") from error


def usage(performer: type) -> str:
    """Return the signatures of a class's actions, for the prompt."""
    return ", ".join(map(_usage, _actions(performer).values()))


def write(name: str, *args: object) -> str:
    """Return a call as an action string."""
    return f"{name}({', '.join(map(repr, args))})"


def _parse(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    wanted = f"Write one call with literal arguments. {BIDS}"
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                kwargs = {str(k.arg): ast.literal_eval(k.value) for k in keywords}
                return name, [ast.literal_eval(arg) for arg in args], kwargs
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        raise Refused(wanted) from error
    raise Refused(wanted)


@cache
def _actions(performer: type) -> dict[str, Callable[..., None]]:
    return {
        name: validate_call(config=LENIENT)(method)
        for kind in reversed(performer.__mro__)
        for name, method in vars(kind).items()
        if not name.startswith("_")
    }


def _usage(method: Callable[..., None]) -> str:
    _, *parameters = inspect.signature(method).parameters.values()
    return f"{method.__name__}({', '.join(p.name for p in parameters if p.default is p.empty)})"
