"""An episode's tools as MCP has them, for a server that envlab runs."""

from collections.abc import Sequence

from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from envlab.core.records import Action, Tool

NAME = "envlab"


def as_mcp(tools: Sequence[Tool]) -> list[types.Tool]:
    """Return tools with their whole schemas."""
    return [
        types.Tool(
            name=tool.name,
            description=tool.description,
            inputSchema={
                "type": "object",
                "properties": {own.name: own.whole_schema for own in tool.parameters},
                "required": [own.name for own in tool.parameters if own.required],
            },
        )
        for tool in tools
    ]


def with_menu(text: str, admissible: Sequence[Action] | None) -> str:
    """Return an observation with the listed actions, which a tool's schema has no place for."""
    return f"{text}\nActions: {'; '.join(map(str, admissible))}" if admissible else text


def result(text: str, **meta: object) -> types.CallToolResult:
    """Return an observation. A refusal is one too, since some frameworks end a run at an error."""
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(content=[content], _meta=meta or None)


class Endpoint:
    """A session manager as an ASGI application, which a route can take."""

    def __init__(self, manager: StreamableHTTPSessionManager) -> None:
        self._manager = manager

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._manager.handle_request(scope, receive, send)
