"""Any OpenEnv server, at a URL or in a Docker image."""

import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from pydantic import Field, HttpUrl

from envlab.core.errors import BenchmarkError, InputError
from envlab.core.extras import missing_extra
from envlab.core.records import (
    About,
    Action,
    Evaluation,
    Observation,
    State,
    Task,
    Tool,
    Transition,
)
from envlab.harness.files import Strict, validate
from envlab.runtime.contained import StartsContainers
from envlab.runtime.images import Image

from ..templates import Templates
from . import actions

try:
    from . import connections
    from .server import Invalid, Reply, Server, Split
except ImportError as error:
    raise missing_extra("OpenEnv", "openenv") from error

SEEDED = (Split("train", False, 100, None), Split("test", True, 100, None))  # if it lists no tasks
MAX_TASKS = 10_000  # of one split


class Options(Strict):
    url: HttpUrl | None = None
    api_key_env: str = ""
    sessions: int = Field(1, ge=1, le=256)
    port: int = Field(8000, ge=1, le=65535)
    variables: dict[str, str] = Field(default_factory=dict)
    seconds: float = Field(120, gt=0)
    reset_options: dict[str, Any] = Field(default_factory=dict)
    observation: str = "{{ text }}"
    success: str = "done and reward > 0"
    instructions: str | None = None
    max_steps: int | None = Field(None, ge=1)


class OpenEnv(StartsContainers):
    def __init__(self, data: Path | None = None, **options: Any) -> None:
        self.options = validate(Options, options, "[benchmark.options]")
        try:
            self.templates = Templates(self.options.observation, self.options.success)
        except TemplateError as error:
            raise InputError(f"options.observation or options.success: {error}.") from error

    @cached_property
    def server(self) -> Server:
        options = self.options
        if bool(options.url) == bool(self.image_name):
            raise InputError("The openenv adapter needs one of options.url and [benchmark] image.")
        if image := self.image_name:
            settings = options.variables, options.port, options.seconds
            relay = connections.Relay(image, self.limits, *settings)
            return Server(image, relay, connections.Sessions(1))
        key = os.environ.get(options.api_key_env, "")
        if options.api_key_env and not key:
            raise InputError("options.api_key_env names no environment variable that is set.")
        url = str(options.url).rstrip("/")
        return Server(url, *connections.at_url(url, options.sessions, options.seconds, key))

    @cached_property
    def about(self) -> About:  # type: ignore[override]
        said, limits = self.options.instructions, [split.max_steps for split in self.splits]
        if said is None:
            said = (self.server.get("/metadata") or {}).get("description", "")
        limit = self.options.max_steps or max(filter(None, limits), default=About.max_steps)
        return About(said, limit, parallel=self.options.sessions)

    @cached_property
    def splits(self) -> list[Split]:
        return self.server.splits()

    @cached_property
    def offered(self) -> dict[str, actions.ServerTool]:
        schema = self.server.action_schema()
        if not actions.speaks_mcp(schema):
            return {(one := actions.of_schema(schema)).tool.name: one}
        self.server.reset(self._reset_options(self.tasks()[0].id, 0))
        listed = self.server.step({"type": "list_tools"}).observation["tools"]
        return {one.tool.name: one for one in map(actions.of_mcp, listed)}

    def tasks(self) -> list[Task]:
        return [
            Task(f"{split.name}-{n}", split.name, split.held_out)
            for split in self.splits or SEEDED
            for n in range(min(split.size, MAX_TASKS))
        ]

    def tools(self) -> list[Tool]:
        return [one.tool for one in self.offered.values()]

    def images(self, tasks: Callable[[], list[str]]) -> list[Image]:
        return [Image(self.image_name)] if self.image_name else []

    def require(self, tasks: list[str]) -> None:
        super().require(tasks)
        try:
            self.server.action_schema()
        except BenchmarkError as error:
            raise InputError(f"{str(error).rstrip('.')}.") from error

    def start(self, task: str, seed: int) -> Observation:
        self.tools()  # asking for them may take an episode
        self.total = 0.0
        return self._see(self.server.reset(self._reset_options(task, seed)))

    def act(self, action: Action) -> Transition:
        try:
            reply = self.server.step(self.offered[action.name].payload(action))
        except (Invalid, ValueError) as error:
            return Transition(Observation(f"The action is invalid. {error}"), refused=True)
        self.total += reply.reward or 0
        cut, refused = (reply.observation.get(key) is True for key in ("truncated", "refused"))
        seen, cut = self._see(reply), cut and reply.done
        return Transition(seen, reply.reward or 0, reply.done and not cut, refused, cut)

    def evaluate(self) -> Evaluation:
        success = self.templates.succeeded(self._values())
        return Evaluation(success, float(success), {"return": self.total})

    def admissible(self) -> list[Action] | None:
        fields, (tool, *others) = self.reply.observation, self.tools()
        listed = fields.get("admissible") or fields.get("legal_actions")
        needed = [parameter for parameter in tool.parameters if parameter.required]
        if others or len(needed) != 1 or not isinstance(listed, list):
            return None
        return [Action(tool.name, {needed[0].name: v}) for v in listed if needed[0].accepts(v)]

    def get_env_state(self) -> State:
        return {"obs_text": self.current.text, "step_count": len(self.actions)}

    def close(self) -> None:
        if "server" in vars(self):
            self.server.close()

    def _reset_options(self, task: str, seed: int) -> dict[str, Any]:
        split, _, index = task.rpartition("-")
        listed = {"split": split, "index": int(index), "seed": seed}
        seeded = {"seed": 2 * int(index) + (split == "test") + 1_000_003 * seed}
        return (listed if self.splits else seeded) | self.options.reset_options

    def _see(self, reply: Reply) -> Observation:
        self.reply = reply
        return Observation(self.templates.describe(self._values()))

    def _values(self) -> dict[str, Any]:
        fields, reward, done = self.reply.observation, self.reply.reward or 0, self.reply.done
        values = {"obs": fields, "text": _text(fields), "reward": reward, "done": done}
        return values | {"total": self.total}


def _text(fields: dict[str, Any]) -> str:
    """Return an observation's `text`, or what an MCP tool has said, or else all its fields."""
    match fields:
        case {"text": str(text)} | {"tool_name": _, "error": {"message": str(text)}}:
            return text
        case {"tool_name": _, "result": {"content": list(parts)}}:
            return "\n".join(part.get("text", "") for part in parts)
    shown = {k: v for k, v in fields.items() if k != "metadata" and v not in (None, "", [], {})}
    return "\n".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in shown.items()
    )
