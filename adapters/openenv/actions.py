"""A server's action schema, or its MCP tools, as envlab's tools and back."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json

from envlab.core.records import Action, Parameter, Tool

SCALARS = ("string", "integer", "number", "boolean")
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
    return {"tool_name", "arguments"} <= set(schema.get("properties", ()))


def of_schema(schema: Schema) -> ServerTool:
    """Return the one tool of a server: `do` if its action is one string, and else `step`."""
    fields = {k: v for k, v in schema.get("properties", {}).items() if k != "metadata"}
    schema = schema | {"properties": fields}
    step = _tool("step", schema.get("description", ""), schema, mcp=False)
    text = [p.type for p in step.tool.parameters] == ["string"]
    return replace(step, tool=replace(step.tool, name="do")) if text else step


def of_mcp(listed: Schema) -> ServerTool:
    """Return one of the tools that a server has listed."""
    return _tool(listed["name"], listed.get("description") or "", listed["input_schema"], mcp=True)


def _tool(name: str, description: str, schema: Schema, mcp: bool) -> ServerTool:
    parameters, encoded, notes = [], set(), [description.strip().partition("\n\n")[0]]
    for key, declared in schema.get("properties", {}).items():
        field = _resolved(declared, schema)
        required = key in schema.get("required", ())
        kind: Any = field.get("type")
        if kind not in SCALARS:
            kind = "string"
            encoded.add(key)
            notes.append(f"{key} is written as JSON: {json.dumps(field)[:300]}")
        elif said := declared.get("description"):
            notes.append(f"{key}: {said}")
        choices = () if key in encoded else field.get("enum", ())
        parameters.append(Parameter(key, kind, tuple(choices), required))
    tool = Tool(name, " ".join(" ".join(notes).split()), tuple(parameters))
    return ServerTool(tool, frozenset(encoded), mcp)


def _resolved(field: Schema, root: Schema) -> Schema:
    """Follow a reference, and drop the null of an optional field."""
    kinds = [one for one in field.get("anyOf", [field]) if one.get("type") != "null"]
    field = kinds[0] if len(kinds) == 1 else field
    if "const" in field:
        field = field | {"enum": [field["const"]]}
    return dict(root.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], field))
