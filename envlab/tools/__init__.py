"""A user's own task: tool functions or an MCP server, a list of tasks, and a check."""
