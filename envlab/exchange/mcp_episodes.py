"""Stacks as an MCP server, where each of its sessions is one episode."""

import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from typing import Any

from anyio import CancelScope, to_thread
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.exchange.served import ServedStacks, StackDraw
from envlab.harness.files import validate
from envlab.harness.game import Episode, Game, begin
from envlab.tools import offering

TASK = "task"  # the name of the prompt
IDLE_SECONDS = 900  # after which an episode gives its place to another client


class McpEpisode:
    """It begins at the session's first request, with the stack that the URL's query asks for."""

    def __init__(self, served: ServedStacks) -> None:
        self._served = served
        self._held = ExitStack()
        self._game: Game | None = None
        self._is_over = False
        self._lock = threading.Lock()  # a client may send several calls at once

    def tools(self, query: Mapping[str, str]) -> list[types.Tool]:
        with self._lock:
            return offering.as_mcp(self._begun(query).tools)

    def prompt(self, query: Mapping[str, str]) -> str:
        with self._lock:
            self._begun(query)
            return self._opening

    def call(self, query: Mapping[str, str], action: Action) -> types.CallToolResult:
        with self._lock:
            game = self._begun(query)
            if self._is_over:
                raise InputError("The episode is over. Connect again for another.")
            self._is_over = True  # unless the step goes well, and the episode goes on
            with self._held.pop_all() as held:  # a fault must reach the pool
                text = game.step(action).shown.text
                if not game.over:
                    text = offering.with_menu(text, game.admissible())
                    self._held = held.pop_all()
                    self._is_over = False
                    return offering.result(text)
                episode = game.finish()
        self._served.report(episode.stack, episode.outcome)
        return offering.result(text, outcome=episode.outcome, score=episode.score)

    def close(self) -> None:
        with self._lock:
            self._held.close()

    def _begun(self, query: Mapping[str, str]) -> Game:
        if self._game is None:
            asked = validate(StackDraw, {key: _typed(key, query[key]) for key in query}, "The URL")
            served = self._served
            with ExitStack() as held:
                held.enter_context(served.seat())
                episode = Episode(served.choose(asked), asked.seed)
                game = held.enter_context(begin(episode, served.benchmarks, served.step_limit))
                self._opening = offering.with_menu(game.observation, game.admissible())
                self._game = game
                self._held = held.pop_all()
        return self._game


def _typed(key: str, value: str) -> str | int:
    return int(value) if key in ("seed", "index") and value.isdecimal() else value


def manager(served: ServedStacks) -> StreamableHTTPSessionManager:
    """Return what answers at `/mcp`. It must be running while it does."""

    @asynccontextmanager
    async def episode(server: object) -> AsyncIterator[McpEpisode]:
        own = McpEpisode(served)
        try:
            yield own
        finally:
            with CancelScope(shield=True):
                await to_thread.run_sync(own.close)

    instructions = served.benchmarks.about(served.stacks[0].benchmark).instructions
    server: Server[McpEpisode, Any] = Server(
        offering.NAME, instructions=instructions, lifespan=episode
    )

    def asked() -> tuple[McpEpisode, dict[str, str]]:
        context = server.request_context
        assert context.request
        return context.lifespan_context, dict(context.request.query_params)

    async def list_tools() -> list[types.Tool]:
        own, query = asked()
        return await to_thread.run_sync(own.tools, query)

    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        own, query = asked()
        return await to_thread.run_sync(own.call, query, Action(name, arguments))

    async def list_prompts() -> list[types.Prompt]:
        return [types.Prompt(name=TASK, description="What the agent is asked to do.")]

    async def get_prompt(name: str, arguments: dict[str, str] | None) -> types.GetPromptResult:
        own, query = asked()
        content = types.TextContent(type="text", text=await to_thread.run_sync(own.prompt, query))
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])

    server.list_tools()(list_tools)  # type: ignore[no-untyped-call]
    server.call_tool(validate_input=False)(call_tool)  # a wrong call is a step too
    server.list_prompts()(list_prompts)  # type: ignore[no-untyped-call]
    server.get_prompt()(get_prompt)  # type: ignore[no-untyped-call]
    return StreamableHTTPSessionManager(
        server, json_response=True, session_idle_timeout=IDLE_SECONDS
    )
