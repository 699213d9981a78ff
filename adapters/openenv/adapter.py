"""Any OpenEnv server, at a URL or in a Docker image."""

import hashlib
import json
import logging
import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from envlab.core.credentials import Mask, key_in, proxy_passwords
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
from envlab.harness.files import validate
from envlab.runtime.contained import StartsContainers
from envlab.runtime.images import Image

from ..templates import Templates
from . import actions, observations
from .options import Options

try:
    from . import connections, survey
    from .server import Invalid, Reply, Server, Split
except ImportError as error:
    raise missing_extra("OpenEnv", "openenv") from error

log = logging.getLogger(__name__)
SEEDED = (Split("train", False, 100, None), Split("test", True, 100, None))  # if it lists no tasks
MAX_TASKS = 10_000  # of one split
# The kinds of an MCP tool's error. With any other, the tool has run and the policy reads why.
SERVER_FAULTS = ("transport_error", "timeout")
REFUSALS = ("invalid_args", "tool_not_found")


class OpenEnv(StartsContainers):
    def __init__(self, data: Path | None = None, **options: Any) -> None:
        self.options = validate(Options, options, "[benchmark.options]")
        try:
            self.templates = Templates(
                self.options.observation or "{{ text }}", self.options.success or "false"
            )
        except TemplateError as error:
            raise InputError(f"options.observation or options.success: {error}.") from error

    @cached_property
    def server(self) -> Server:
        options = self.options
        if bool(options.url) == bool(self.image_name):
            raise InputError("The openenv adapter needs one of options.url and [benchmark] image.")
        if self.image_name:
            return self._in_container(self.image_name)
        key = key_in(options.api_key_env, "options.api_key_env") if options.api_key_env else ""
        url = str(options.url).rstrip("/")
        connection, sessions = connections.at_url(url, options.sessions, options.seconds, key)
        return Server(url, connection, sessions, Mask(key, *proxy_passwords()))

    @cached_property
    def about(self) -> About:  # type: ignore[override]
        instructions = self.options.instructions
        if instructions is None:
            instructions = self.metadata.get("description", "")
        limits = [split.max_steps for split in self.splits if split.max_steps]
        limit = self.options.max_steps or max(limits, default=About.max_steps)
        return About(instructions, limit, parallel=self.options.sessions)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return self.server.get("/metadata") or {}

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.server.schema()

    @cached_property
    def splits(self) -> list[Split]:
        return self.server.splits()

    @cached_property
    def offered(self) -> dict[str, actions.ServerTool]:
        if actions.speaks_mcp(self.schema["action"]):
            self.server.reset(self._reset_options(self._numbered()[0].id, 0))
            tools = [actions.of_mcp(listed) for listed in self.server.list_tools()]
        else:
            tools = [actions.of_schema(self.schema["action"])]
        return {offered.tool.name: offered for offered in tools}

    @cached_property
    def starts(self) -> dict[Task, str | None]:
        """The tasks, each with its first observation if that is known to stay the same."""
        tasks = self._numbered()
        if self.options.tasks_differ:
            return dict.fromkeys(tasks)
        if self.splits:
            starts = dict.fromkeys(survey.of_list(tasks, self._whole_start))
        else:
            starts = survey.of_seeds(tasks, self._shown_start)
        if len(starts) < len(tasks):
            log.warning(
                "Of %d tasks of %s, %d have a start of their own, and the others are left out. "
                "If they differ in what a start does not show, set options.tasks_differ.",
                len(tasks),
                self.server.where,
                len(starts),
            )
        return starts

    def tasks(self) -> list[Task]:
        return list(self.starts)

    def tools(self) -> list[Tool]:
        return [offered.tool for offered in self.offered.values()]

    def fingerprint(self, task: str) -> str:
        split, _, index = task.rpartition("-")
        own: Any
        if self.splits:
            own = self.server.task(split, int(index))
        else:
            own = next((text for known, text in self.starts.items() if known.id == task), None)
        said = [self.metadata, self.schema, repr(self.tools()), own]
        return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()

    def images(self, tasks: Callable[[], list[str]]) -> list[Image]:
        return [Image(self.image_name)] if self.image_name else []

    def require(self, tasks: list[str]) -> None:
        super().require(tasks)
        try:
            self.server.schema()
        except BenchmarkError as error:
            raise InputError(f"{str(error).rstrip('.')}.") from error

    def start(self, task: str, seed: int) -> Observation:
        self.tools()  # asking for them may take an episode
        self.rewards: list[float] = []
        self.reply = self.server.reset(self._reset_options(task, seed))
        return Observation(self._first_text(self.reply))

    def act(self, action: Action) -> Transition:
        try:
            reply = self.server.step(self.offered[action.name].payload(action))
        except Invalid as error:
            return Transition(Observation(f"The action is invalid. {error}"), refused=True)
        if reply.tool_error in SERVER_FAULTS:
            said = observations.text_of(reply.observation)[:500]
            raise BenchmarkError(f"{self.server.where} could not run {action.name}: {said}")
        self.reply = reply
        self.rewards.append(reply.reward or 0)
        truncated = reply.done and reply.observation.get("truncated") is True
        return Transition(
            Observation(self.templates.describe(_values(reply, self.rewards))),
            reward=self.rewards[-1],
            terminated=reply.done and not truncated,
            refused=reply.observation.get("refused") is True or reply.tool_error in REFUSALS,
            truncated=truncated,
        )

    def evaluate(self) -> Evaluation:
        if self.options.success:
            success = self.templates.succeeded(_values(self.reply, self.rewards))
        else:
            success = self._has_full_reward()
        return Evaluation(success, float(success), {"return": sum(self.rewards)})

    def admissible(self) -> list[Action] | None:
        fields = self.reply.observation
        tool, *others = self.tools()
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

    def _in_container(self, image: str) -> Server:
        options = self.options
        secrets = {name: key_in(name, "options.secrets") for name in options.secrets}
        variables = options.variables | secrets
        relay = connections.Relay(image, self.limits, variables, options.port, options.seconds)
        return Server(image, relay, connections.Sessions(1), Mask(*secrets.values()))

    def _numbered(self) -> list[Task]:
        return [
            Task(f"{split.name}-{n}", split.name, split.held_out)
            for split in self.splits or SEEDED
            for n in range(min(split.size, MAX_TASKS))
        ]

    def _reset_options(self, task: str, seed: int) -> dict[str, Any]:
        split, _, index = task.rpartition("-")
        listed = {"split": split, "index": int(index), "seed": seed}
        seeded = {"seed": 2 * int(index) + (split == "test") + 1_000_003 * seed}
        return (listed if self.splits else seeded) | self.options.reset_options

    def _shown_start(self, task: Task) -> str:
        return self._first_text(self.server.reset(self._reset_options(task.id, 0)))

    def _whole_start(self, task: Task) -> str:
        """A listed task is taken at its word if any field, shown or not, tells it apart."""
        return json.dumps(self.server.reset(self._reset_options(task.id, 0)).content)

    def _first_text(self, reply: Reply) -> str:
        unclear = observations.unclear_metadata(reply.observation)
        if unclear and not self.options.observation:
            raise InputError(
                f"{self.server.where} begins with metadata alone, and its {', '.join(unclear)} "
                "may hold the task or its answer. Say what the policy reads in "
                'options.observation, such as "{{ obs.metadata.KEY if first else text }}".'
            )
        return self.templates.describe(_values(reply, []))

    def _has_full_reward(self) -> bool:
        """OpenEnv has no verdict. Only rewards that end at 1 say by themselves what a win is."""
        if not (self.rewards and self.reply.done):
            return False
        *earlier, last = self.rewards
        won = math.isclose(last, 1, abs_tol=1e-6)
        if (last > 1 and not won) or max(earlier, default=0) >= 1:
            raise InputError(
                f"{self.server.where} paid {sum(self.rewards):g} in an episode, and not just 1 at "
                'the end of a win. Say what a win is in options.success, such as "total >= 10".'
            )
        return won


def _values(reply: Reply, rewards: list[float]) -> dict[str, Any]:
    """Return what the templates see."""
    fields = reply.observation
    first = not rewards
    return {
        "obs": fields,
        "text": observations.first_text_of(fields) if first else observations.text_of(fields),
        "first": first,
        "reward": reply.reward or 0,
        "total": float(sum(rewards)),
        "done": reply.done,
    }
