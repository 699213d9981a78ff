"""An agent of pydantic-ai. It reads its server from OPENAI_BASE_URL."""

import os

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

agent = Agent(
    f"openai-chat:{os.environ['ENVLAB_MODEL']}",
    instructions=os.environ["ENVLAB_INSTRUCTIONS"],
    toolsets=[MCPToolset(os.environ["ENVLAB_MCP_URL"])],
)
result = agent.run_sync(os.environ["ENVLAB_PROMPT"])
print(" ".join(result.output.split()))
