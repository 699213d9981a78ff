"""Finds JSON in free text, such as a call that a model has written with no constraint."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from envlab.core.records import Action

ARGUMENTS = ("arguments", "parameters", "kwargs")  # what the formats call them


def objects(text: str) -> Iterator[Any]:
    """Yield each JSON object in a text, but not those inside another."""
    end = 0
    decoder = json.JSONDecoder(parse_constant=_refuse)
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                value, end = decoder.raw_decode(text, opening.start())
                yield value


def first_call(text: str) -> Action | None:
    """Return the first object of a tool's name and its arguments, as an action."""
    for value in objects(text):
        given = next((value[key] for key in ARGUMENTS if key in value), None)
        if isinstance(value.get("name"), str) and isinstance(given, dict):
            return Action(value["name"], given)
    return None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} cannot be stored")
