"""BFCL's functions as tools, and its calls as actions."""

import ast
import inspect
import json
from functools import cache
from typing import Any

from envlab.core.records import Action, Tool
from envlab.core.schemas import tool_of

from . import package

TYPES = {"dict": "object", "float": "number", "tuple": "array"}
# A reference gives this parameter another type than it declares, and BFCL checks no types.
UNTYPED = {"close_ticket": "ticket_id"}
OWN_PART = "Tool description: "  # what stands before it is the same for a whole class


@cache
def tools_of(kind: str, is_short: bool) -> list[Tool]:
    """Return the functions of one of its classes."""
    files = package.module("constants.executable_backend_config").MULTI_TURN_FUNC_DOC_FILE_MAPPING
    tools = []
    for function in package.lines(f"multi_turn_func_doc/{files[kind]}"):
        description = function["description"]
        if is_short:
            description = description.rpartition(OWN_PART)[2]
        schema = _as_json_schema(function["parameters"])
        if function["name"] in UNTYPED:
            del schema["properties"][UNTYPED[function["name"]]]["type"]
        tools.append(tool_of(function["name"], description, schema))
    return tools


def as_call(action: Action) -> str:
    """Return a call for its executor, which evaluates text. The arguments go in as hex digits."""
    assert action.name.isidentifier()
    digits = json.dumps(action.kwargs).encode().hex()
    return f"{action.name}(**json.loads(bytes.fromhex('{digits}')))"


def as_action(call: str, kinds: list[str]) -> Action:
    """Return one of its reference calls, whose arguments may go by position."""
    tree = ast.parse(call, mode="eval").body
    assert isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)
    name = tree.func.id
    method = next(getattr(own, name) for own in map(_class, kinds) if hasattr(own, name))
    _, *names = inspect.signature(method).parameters
    kwargs = dict(zip(names, map(ast.literal_eval, tree.args), strict=False))
    kwargs |= {str(word.arg): ast.literal_eval(word.value) for word in tree.keywords}
    return Action(name, json.loads(json.dumps(kwargs)))


def _class(kind: str) -> type:
    paths = package.module("constants.executable_backend_config").CLASS_FILE_PATH_MAPPING
    found: type = getattr(package.module(paths[kind].removeprefix("bfcl_eval.")), kind)
    return found


def _as_json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    found = dict(schema)
    if found.get("type") == "any":
        del found["type"]
    elif "type" in found:
        found["type"] = TYPES.get(found["type"], found["type"])
    if "items" in found:
        found["items"] = _as_json_schema(found["items"])
    if "properties" in found:
        found["properties"] = {k: _as_json_schema(v) for k, v in found["properties"].items()}
    return found
