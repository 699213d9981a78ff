"""An action from a line of text, as a person or an outside trainer writes it."""

import json
import shlex
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from envlab.core.records import Action, Tool


def parse(text: str, tools: list[Tool]) -> Action:
    """Read JSON, or a tool's name and its arguments in order. Nonsense is later refused."""
    text = text.removeprefix("\ufeff").strip()  # a piped file may open with a byte order mark
    with suppress(ValueError):
        match _json(text):
            case {"name": str(name), "kwargs": dict(kwargs)}:
                return Action(name, kwargs)
            case {"name": str(name)}:
                return Action(name)
    name, rest = [*text.split(maxsplit=1), "", ""][:2]
    if len(tools) == 1 and len(tools[0].parameters) == 1 and name != tools[0].name:
        name = tools[0].name
        rest = text
    parameters = next((tool.parameters for tool in tools if tool.name == name), ())
    with suppress(ValueError):
        words = [rest] if len(parameters) == 1 else shlex.split(rest)
        if len(words) <= len(parameters):
            pairs = zip(parameters, words, strict=False)
            return Action(name, {p.name: w if p.type == "string" else _json(w) for p, w in pairs})
    return Action(name, {"arguments": rest})


def _json(text: str) -> Any:
    """Parse JSON that can be stored again: with finite numbers, and a bounded depth."""
    value = from_json(text.encode())
    json.dumps(value, allow_nan=False)
    return value
