"""An agent of the OpenAI Agents SDK. It reads its server from OPENAI_BASE_URL."""

import asyncio
import os

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI


async def main() -> None:
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(os.environ["ENVLAB_MODEL"], AsyncOpenAI())
    address = os.environ["ENVLAB_MCP_URL"]
    async with MCPServerStreamableHttp(
        {"url": address}, client_session_timeout_seconds=300
    ) as tools:
        instructions = os.environ["ENVLAB_INSTRUCTIONS"]
        agent = Agent("agent", instructions=instructions, model=model, mcp_servers=[tools])
        result = await Runner.run(agent, os.environ["ENVLAB_PROMPT"], max_turns=100)
    print(" ".join(str(result.final_output).split()))


asyncio.run(main())
