"""An action from a line of text, as a person or an outside trainer writes it."""

import json
import shlex
from contextlib import suppress

from envlab.core.records import Action, Tool


def parse(text: str, tools: list[Tool]) -> Action:
    """Reads JSON, or a tool's name and its arguments in order. Nonsense is later refused."""
    text = text.strip()
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"name": str(name), "kwargs": dict(kwargs)}:
                return Action(name, kwargs)
            case {"name": str(name)}:
                return Action(name)
    name, _, rest = text.partition(" ")
    if len(tools) == 1 and len(tools[0].parameters) == 1 and name != tools[0].name:
        name, rest = tools[0].name, text
    parameters = next((tool.parameters for tool in tools if tool.name == name), ())
    try:
        words = [rest] if len(parameters) == 1 else shlex.split(rest)
        if len(words) > len(parameters):
            return Action(name, {"arguments": rest})
        pairs = zip(parameters, words, strict=False)
        return Action(name, {p.name: w if p.type == "string" else json.loads(w) for p, w in pairs})
    except (ValueError, RecursionError):
        return Action(name, {"arguments": rest})
