"""The MCP server of one episode: on loopback, at a path that only its program is told."""

import asyncio
import queue
import secrets
import socket
import threading
from concurrent.futures import Future
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import Route

from envlab.core.records import Action, Tool
from envlab.tools import offering


class PrivateServer:
    """Each call waits in `calls`, until its future is given the observation."""

    def __init__(self, instructions: str, tools: list[Tool]) -> None:
        self.tools = tools
        self.calls: queue.SimpleQueue[tuple[Action, Future[str]]] = queue.SimpleQueue()
        self._unanswered: list[Future[str]] = []
        server: Server[Any, Any] = Server(offering.NAME, instructions=instructions)
        server.list_tools()(self._list)  # type: ignore[no-untyped-call]
        server.call_tool(validate_input=False)(self._call)  # a wrong call is a step too
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        path = f"/{secrets.token_urlsafe(24)}/mcp"
        route = Route(path, offering.Endpoint(manager), methods=["POST"])
        app = Starlette(routes=[route], lifespan=lambda app: manager.run())
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._uvicorn.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self) -> None:
        for answer in list(self._unanswered):
            if not answer.done():
                answer.set_result("The episode is over.")
        self._uvicorn.should_exit = True
        self._thread.join()

    async def _list(self) -> list[types.Tool]:
        return offering.as_mcp(self.tools)

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        answer: Future[str] = Future()
        answer.set_running_or_notify_cancel()  # so that a client which gives up cannot cancel it
        self._unanswered.append(answer)
        self.calls.put((Action(name, arguments), answer))
        return offering.result(await asyncio.wrap_future(answer))
