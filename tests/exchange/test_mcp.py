"""`envlab serve` at `/mcp`, with MCP's own client."""

import json
from contextlib import asynccontextmanager

import pytest

from envlab import Contract, Stack
from tests.needs import need_module, needed
from tests.own_task import calls_of, desk
from tests.serving import serving

need_module("openenv")
mcp = needed("mcp")
http = needed("mcp.client.streamable_http")


@asynccontextmanager
async def connected(url):
    async with (
        http.streamable_http_client(url) as (reading, writing, _),
        mcp.ClientSession(reading, writing) as session,
    ):
        session.opening = await session.initialize()
        yield session


async def test_a_recipes_bare_tasks_are_served_and_held_out_ones_only_by_asking():
    first, *_, last = desk()
    with serving("recipe.toml", "--clients", 1) as server:
        async with connected(f"{server.url}/mcp?task={first['id']}") as session:
            assert session.opening.instructions.startswith("You run a help desk.")
            assert (await session.get_prompt("task")).messages[0].content.text == first["prompt"]
            tools = {tool.name: tool for tool in (await session.list_tools()).tools}
            assert tools["restart"].inputSchema["required"] == ["device"]
            async with connected(f"{server.url}/mcp") as second:
                with pytest.raises(mcp.McpError, match="places are taken"):
                    await second.list_tools()
            results = [await session.call_tool(own.name, own.kwargs) for own in calls_of(first)]
            assert first["expected"][1] in json.loads(results[0].content[0].text).values()
            assert [result.meta for result in results[-2:]] == [
                None,
                {"outcome": "won", "score": 1},
            ]
            assert (await session.call_tool("reply", {"text": "Again."})).isError
        async with connected(f"{server.url}/mcp?task={last['id']}") as session:
            with pytest.raises(mcp.McpError, match="held-out"):
                await session.get_prompt("task")
        async with connected(f"{server.url}/mcp?task={last['id']}&split=test&seed=3") as session:
            assert (await session.get_prompt("task")).messages[0].content.text == last["prompt"]


async def test_a_stacks_contract_acts_on_the_calls():
    blocking = Contract(source="def filter_action(a, s):\n    return Blocked('It is jammed.')\n")
    Stack(benchmark="toy24", task="1,2,3,4").wrap(blocking).save("stack.json")
    with serving("stack.json") as server:
        async with connected(f"{server.url}/mcp") as session:
            assert "It is jammed." in (await session.call_tool("reset", {})).content[0].text
