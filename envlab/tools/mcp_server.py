"""An MCP server's tools in place of functions: a command, started for each episode, or a URL."""

import copy
import json
import os
import shlex
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, TypeVar

from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, McpError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from envlab.core import local_code
from envlab.core.credentials import without_credentials
from envlab.core.errors import BenchmarkError, InputError, ToolError
from envlab.core.file_reads import unwatched
from envlab.core.records import REPLY, Action, Tool
from envlab.core.schemas import tool_of
from envlab.harness.files import read_json
from envlab.tools.task_list import OwnTask
from envlab.tools.toolset import as_text

T = TypeVar("T")
STATE = "ENVLAB_STATE"  # names the JSON file that holds the episode's state
WAIT = timedelta(seconds=120)  # for one answer
SAID = 500  # characters of a command's stderr, in an error


class McpTools:
    """A toolset whose `server` is a URL, or a command's words, which runs in `folder`."""

    def __init__(self, server: str | Sequence[str], folder: Path) -> None:
        self._server = server
        self._folder = folder
        self._held = ExitStack()
        self._state: object = None
        self._state_file: Path | None = None

    def tools(self) -> list[Tool]:
        return self._tools

    def begin(self, task: OwnTask) -> None:
        self._connect(copy.deepcopy(task.state))

    def call(self, action: Action) -> str:
        result = self._ask(partial(self._session.call_tool, action.name, action.kwargs))
        parts = [
            part.text if isinstance(part, types.TextContent) else f"[{part.type}]"
            for part in result.content
        ]
        text = "\n".join(parts) or as_text(result.structuredContent)
        if result.isError:
            raise ToolError(text)
        return text

    def state(self) -> object:
        if self._state_file is None:
            return self._state
        try:
            with unwatched():
                return read_json(self._state_file)
        except InputError as error:
            raise BenchmarkError(f"The server has spoilt ${STATE}: {error}") from error

    def identity(self) -> object:
        """A server is known by its tools, and by the scripts that its command names."""
        words = [] if isinstance(self._server, str) else self._server[1:]
        scripts = [self._folder / word for word in words if os.path.isfile(self._folder / word)]  # noqa: PTH113
        with unwatched():
            code = [
                local_code.hash_of(script) if script.suffix == ".py" else script.read_bytes()
                for script in scripts
            ]
        return [repr(self._tools), code]

    def close(self) -> None:
        with suppress(Exception):  # a server that has failed has said so in its episode
            self._held.close()

    @cached_property
    def _tools(self) -> list[Tool]:
        listed = []
        try:
            self._connect({})
            cursor = None
            while True:
                params = types.PaginatedRequestParams(cursor=cursor)
                page = self._ask(partial(self._session.list_tools, params=params))
                listed += page.tools
                if not (cursor := page.nextCursor):
                    break
        except BenchmarkError as error:
            raise InputError(str(error)) from error
        finally:
            self.close()
        if not listed or any(tool.name == REPLY.name for tool in listed):
            raise InputError(f"{self._name} must have tools, and none named {REPLY.name}.")
        return [tool_of(tool.name, tool.description or "", tool.inputSchema) for tool in listed]

    @property
    def _name(self) -> str:
        where = self._server if isinstance(self._server, str) else shlex.join(self._server)
        return f"The MCP server `{without_credentials(where)}`"

    def _connect(self, state: object) -> None:
        self.close()
        self._state = state
        with unwatched():
            self._errors: IO[str] = self._held.enter_context(
                tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
            )
            if not isinstance(self._server, str):
                scratch = self._held.enter_context(tempfile.TemporaryDirectory(prefix="envlab-"))
                self._state_file = Path(scratch, "state.json")
                self._state_file.write_text(json.dumps(state), encoding="utf-8")
        self._portal = self._held.enter_context(start_blocking_portal())
        try:
            opened = self._portal.wrap_async_context_manager(self._opened())
            self._session = self._held.enter_context(opened)
        except Exception as error:
            raise self._failure(error) from error

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[ClientSession]:
        async with AsyncExitStack() as held:
            transport: Any
            if isinstance(self._server, str):
                transport = streamable_http_client(self._server)
            else:
                command = StdioServerParameters(
                    command=self._server[0],
                    args=list(self._server[1:]),
                    env={**os.environ, STATE: str(self._state_file)},
                    cwd=self._folder,
                )
                transport = stdio_client(command, self._errors)  # type: ignore[arg-type]
            read, write, *_ = await held.enter_async_context(transport)
            session = await held.enter_async_context(ClientSession(read, write, WAIT))
            await session.initialize()
            yield session

    def _ask(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            return self._portal.call(request)
        except McpError as error:
            if error.error.code == types.INVALID_PARAMS:
                raise ToolError(error.error.message) from error
            raise self._failure(error) from error
        except Exception as error:  # each transport fails in ways of its own
            raise self._failure(error) from error

    def _failure(self, error: BaseException) -> BenchmarkError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._errors.seek(0)
        said = self._errors.read().strip()[-SAID:]
        cause = str(error).rstrip(".") or type(error).__name__
        return BenchmarkError(f"{self._name} failed: {cause}. {said}".strip())
