"""A server's action schema, or its MCP tools, as envlab's tools and back."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json

from envlab.core.records import Action, Parameter, Tool

SCALARS = ("string", "integer", "number", "boolean")
# What a policy must know of a scalar, beyond its type and its choices.
RULES = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "default"),
)
VALUES = ("default", "const", "enum", "examples")  # they hold data, and no schemas
Schema = dict[str, Any]


@dataclass(frozen=True)
class ServerTool:
    tool: Tool
    encoded: frozenset[str]  # parameters that are lists or objects, and are written as JSON
    mcp: bool

    def payload(self, action: Action) -> dict[str, Any]:
        """Return an action as the server takes it, or raise `ValueError` for bad JSON."""
        kwargs = {k: from_json(v) if k in self.encoded else v for k, v in action.kwargs.items()}
        call = {"type": "call_tool", "tool_name": action.name, "arguments": kwargs}
        return call if self.mcp else kwargs


def speaks_mcp(schema: Schema) -> bool:
    """Return whether an action schema is that of a call to one of several tools."""
    return {"tool_name", "arguments"} <= set(_inlined(schema, schema).get("properties", ()))


def of_schema(schema: Schema) -> ServerTool:
    """Return the one tool of a server: `do` if its action is one string, and else `step`."""
    schema = _inlined(schema, schema)
    fields = {k: v for k, v in schema.get("properties", {}).items() if k != "metadata"}
    schema = schema | {"properties": fields}
    step = _tool("step", schema.get("description", ""), schema, mcp=False)
    text = [p.type for p in step.tool.parameters] == ["string"]
    return replace(step, tool=replace(step.tool, name="do")) if text else step


def of_mcp(listed: Schema) -> ServerTool:
    """Return one of the tools that a server has listed."""
    schema = listed.get("input_schema") or listed.get("inputSchema") or {}
    description = listed.get("description") or ""
    return _tool(listed["name"], description, _inlined(schema, schema), mcp=True)


def _tool(name: str, description: str, schema: Schema, mcp: bool) -> ServerTool:
    parameters = []
    encoded = set()
    notes = [description]
    for key, declared in schema.get("properties", {}).items():
        field = _without_null(declared)
        required = key in schema.get("required", ())
        if field.get("type") in SCALARS:
            choices = [field["const"]] if "const" in field else field.get("enum", ())
            parameters.append(Parameter(key, field["type"], tuple(choices), required))
            notes.append(_note(key, field))
        else:
            parameters.append(Parameter(key, "string", required=required))
            encoded.add(key)
            notes.append(f"{key} is written as JSON: {json.dumps(field, ensure_ascii=False)}")
    tool = Tool(name, " ".join(" ".join(notes).split()), tuple(parameters))
    return ServerTool(tool, frozenset(encoded), mcp)


def _note(key: str, field: Schema) -> str:
    said = field.get("description", "")
    rules = [f"{rule} {json.dumps(field[rule])}" for rule in RULES if field.get(rule) is not None]
    if rules:
        said += f" ({', '.join(rules)})"
    return f"{key}: {said}" if said else ""


def _without_null(field: Schema) -> Schema:
    """Return an optional field as the one kind of value that it takes."""
    kinds = [kind for kind in field.get("anyOf", ()) if kind.get("type") != "null"]
    if len(kinds) == 1:
        field = kinds[0] | {key: field[key] for key in field if key != "anyOf"}
    if isinstance(field.get("type"), list):
        types = [name for name in field["type"] if name != "null"]
        if len(types) == 1:
            field = field | {"type": types[0]}
    return field


def _inlined(part: Any, root: Schema, within: tuple[str, ...] = ()) -> Any:
    """Return part of a schema with each reference replaced by what it names, at any depth."""
    if isinstance(part, list):
        return [_inlined(item, root, within) for item in part]
    if not isinstance(part, dict):
        return part
    inlined = {}
    for key, value in part.items():
        if key == "properties":
            inlined[key] = {name: _inlined(value[name], root, within) for name in value}
        elif key in VALUES:
            inlined[key] = value
        elif key not in ("$ref", "$defs", "definitions", "title", "discriminator"):
            inlined[key] = _inlined(value, root, within)
    if "$ref" not in part:
        return inlined
    name = part["$ref"].rpartition("/")[2]
    if name in within:
        return {"description": f"Another {name}, like the one around it."} | inlined
    definitions = root.get("$defs") or root.get("definitions") or {}
    return _inlined(definitions.get(name, {}), root, (*within, name)) | inlined
