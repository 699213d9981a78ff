"""What a user's tools must offer, whether they are functions or a server's."""

import json
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from envlab.core.records import Action, Tool
from envlab.tools.task_list import OwnTask


class Toolset(Protocol):
    """The tools of one episode at a time."""

    def tools(self) -> list[Tool]: ...

    def begin(self, task: OwnTask) -> None:
        """Begin an episode, on a copy of the task's state."""

    def call(self, action: Action) -> str:
        """Return what the agent reads, or raise `ToolError`."""

    def state(self) -> Any:
        """Return the episode's state as it is now."""

    def identity(self) -> object:
        """Return what tells these tools from others, beyond the user's Python files."""

    def close(self) -> None: ...


def as_text(result: object) -> str:
    """Return a tool's result as the agent reads it: a text as it is, and all else as JSON."""
    if isinstance(result, str):
        return result
    return json.dumps(to_jsonable_python(result, fallback=_plain), ensure_ascii=False)


def _plain(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
