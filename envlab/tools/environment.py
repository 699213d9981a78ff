"""`from_tools`, and the adapter that it makes."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from envlab.core.digests import digest
from envlab.core.environment import Environment, Replayed
from envlab.core.errors import InputError, ToolError
from envlab.core.extras import missing_extra
from envlab.core.paths import expanded
from envlab.core.records import (
    REPLY,
    About,
    Action,
    Evaluation,
    Observation,
    State,
    Task,
    Tool,
    Transition,
)
from envlab.tools import functions, task_list
from envlab.tools.check import Check
from envlab.tools.task_list import OwnTask
from envlab.tools.toolset import Toolset

SERVERS_AT_ONCE = 4


@dataclass(frozen=True)
class Definition:
    tasks: dict[str, OwnTask]
    toolset: Callable[[], Toolset]
    check: Check
    reset: Callable[[dict[str, Any]], object] | None


class ToolTasks(Replayed):
    definition: ClassVar[Definition]

    def __init__(self, data: Path | None = None) -> None:
        super().__init__(data)
        self._toolset = self.definition.toolset()

    def tasks(self) -> list[Task]:
        return [task.listed for task in self.definition.tasks.values()]

    def tools(self) -> list[Tool]:
        return [*self._toolset.tools(), REPLY]

    def fingerprint(self, task: str) -> str:
        return digest(self.about.instructions, self._identity, self._own(task).content)

    def start(self, task: str, seed: int) -> Observation:
        own = self._own(task)
        self._reply = ""
        self._calls: list[dict[str, Any]] = []
        if self.definition.reset:
            self.definition.reset(dict(own.model_copy(deep=True)))
        self._toolset.begin(own)
        return Observation(own.prompt)

    def act(self, action: Action) -> Transition:
        if action.name == REPLY.name:
            self._reply = action.kwargs["text"]
            return Transition(Observation(""), terminated=True)
        try:
            result = self._toolset.call(action)
        except ToolError as error:
            return Transition(Observation(f"Error: {error}"), refused=True)
        self._calls.append({"name": action.name, "arguments": action.kwargs, "result": result})
        return Transition(Observation(result))

    def evaluate(self) -> Evaluation:
        state = self._toolset.state()
        return self.definition.check(state, self._own(self.task), self._reply, self._calls)

    def get_env_state(self) -> State:
        """The task's own state stays hidden, since it may hold the answer."""
        return {
            "step_count": len(self.actions),
            "prompt": self._own(self.task).prompt,
            "calls": self._calls,
        }

    def close(self) -> None:
        self._toolset.close()

    @cached_property
    def _identity(self) -> object:
        return self._toolset.identity()

    def _own(self, task: str) -> OwnTask:
        if task not in self.definition.tasks:
            raise InputError(f"There is no task {task!r}.")
        return self.definition.tasks[task]


def from_tools(
    instructions: str,
    tools: Sequence[Callable[..., object]] | str | Sequence[str],
    tasks: Iterable[Mapping[str, Any]] | str | os.PathLike[str],
    check: Callable[..., bool | Evaluation],
    *,
    max_steps: int = 20,
    reset: Callable[[dict[str, Any]], object] | None = None,
) -> type[Environment]:
    """Return a benchmark in which an agent calls tools, and then answers in words.

    `tools` are typed functions with docstrings, whose first parameter is the task's own copy of
    `state`. They may instead be an MCP server's URL or command. `tasks` is a list or a JSONL file
    of `id`, `prompt`, `state`, and optionally `kind` and `held_out`. `check(state, task)`, with
    `reply` as an optional third parameter, returns a bool or an `Evaluation`. `reset(task)` is
    called before each episode, to restore whatever lies outside of `state`.
    """
    if not isinstance(instructions, str):
        raise InputError("from_tools takes the instructions first, as a text.")
    caller = sys._getframe(1).f_globals
    folder = Path(caller.get("__file__", "caller.py")).resolve().parent
    server = _server(tools)
    toolset: Callable[[], Toolset]
    if server is None:
        toolset = partial(functions.Functions, functions.by_name(tools))  # type: ignore[arg-type]
    else:
        from envlab.tools.mcp_server import McpTools

        toolset = partial(McpTools, server, folder)
    source = _located(tasks, folder) if isinstance(tasks, str | os.PathLike) else tasks
    parallel = About.parallel if server is None else SERVERS_AT_ONCE
    if reset or isinstance(server, str):  # the episodes would share one world
        parallel = 1
    about = About(
        instructions,
        max_steps=max_steps,
        parallel=parallel,
        simulated=server is None and reset is None,
        shared_files=True,
    )
    definition = Definition(task_list.read(source), toolset, Check(check), reset)
    members = {"about": about, "definition": definition, "__module__": caller.get("__name__")}
    return type(ToolTasks.__name__, (ToolTasks,), members)


def _server(tools: object) -> str | list[str] | None:
    """Return the URL or the command's words, if the tools are a server's."""
    server: str | list[str]
    if isinstance(tools, str):
        server = tools if tools.startswith(("http://", "https://")) else shlex.split(tools)
    elif not isinstance(tools, Sequence):
        raise InputError("The tools are a list of functions, or an MCP server's command or URL.")
    elif tools and all(isinstance(word, str | os.PathLike) for word in tools):
        server = [os.fspath(word) for word in tools]
    else:
        return None
    if not server:
        raise InputError("The command of the MCP server is empty.")
    if not find_spec("mcp"):
        raise missing_extra("An MCP server", "mcp")
    return server


def _located(path: str | os.PathLike[str], folder: Path) -> Path:
    """Return the file beside the caller's own, if there is one."""
    given = expanded(os.fspath(path))
    return folder / given if (folder / given).exists() else given
