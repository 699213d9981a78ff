"""A server's action schema, or its MCP tools, as envlab's tools and back."""

from dataclasses import dataclass, replace
from typing import Any

from envlab.core.records import Action, Schema, Tool
from envlab.core.schemas import inlined, tool_of


@dataclass(frozen=True)
class ServerTool:
    tool: Tool
    mcp: bool

    def payload(self, action: Action) -> dict[str, Any]:
        """Return an action as the server takes it."""
        call = {"type": "call_tool", "tool_name": action.name, "arguments": action.kwargs}
        return call if self.mcp else action.kwargs


def speaks_mcp(schema: Schema) -> bool:
    """Return whether an action schema is that of a call to one of several tools."""
    return {"tool_name", "arguments"} <= set(inlined(schema).get("properties", ()))


def of_schema(schema: Schema) -> ServerTool:
    """Return the one tool of a server: `do` if its action is one string, and else `step`."""
    schema = inlined(schema)
    fields = {k: v for k, v in schema.get("properties", {}).items() if k != "metadata"}
    tool = tool_of("step", schema.get("description", ""), schema | {"properties": fields})
    if [parameter.type for parameter in tool.parameters] == ["string"]:
        tool = replace(tool, name="do")
    return ServerTool(tool, mcp=False)


def of_mcp(listed: Schema) -> ServerTool:
    """Return one of the tools that a server has listed."""
    schema = listed.get("input_schema") or listed.get("inputSchema") or {}
    return ServerTool(tool_of(listed["name"], listed.get("description") or "", schema), mcp=True)
