"""One adapter's view of an OpenEnv server: what it declares, and a session on it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.error import HTTPError, URLError

from pydantic import BaseModel, ValidationError

from envlab.core.credentials import Mask
from envlab.core.errors import BenchmarkError

from . import observations
from .client import SESSION
from .connections import FAILURES, Connection, Sessions

Message = dict[str, Any]
LIST_TOOLS = {"type": "mcp", "data": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}}


class Reply(BaseModel):
    observation: dict[str, Any] = {}
    reward: float | None = None
    done: bool = False

    @property
    def content(self) -> object:
        """All but the metadata beside a task's statement, which may hold times and ids."""
        stated = observations.first_text_of(self.observation)
        return self.observation | {"metadata": None}, stated, self.reward, self.done

    @property
    def tool_error(self) -> str | None:
        """The kind of error that a call of an MCP tool has met."""
        match self.observation:
            case {"tool_name": _, "error": {"error_type": str(kind)}}:
                return kind
        return None


class Declined(BenchmarkError):
    """The server has answered a message with an error."""


class Invalid(Declined):
    """The server has not run a message, since it does not fit the schema."""


@dataclass(frozen=True)
class Split:
    name: str
    held_out: bool
    size: int
    max_steps: int | None  # of its first task


class Server:
    def __init__(self, where: str, connection: Connection, sessions: Sessions, mask: Mask) -> None:
        self.where = where
        self.connection = connection
        self.sessions = sessions
        self._mask = mask
        self._episode: list[tuple[Message, Reply]] = []

    def get(self, path: str, body: Any = None) -> Any:
        """Return the answer to a request, or None if the server does not offer the path."""
        # A cause may hold a secret, so none is kept for a traceback to show.
        try:
            return self._mask.in_data(self.connection.request(path, body))
        except BenchmarkError as error:  # a container's last words
            raise BenchmarkError(self._mask.in_error(str(error))) from None
        except FAILURES as error:
            raise BenchmarkError(self._mask.in_error(self._explain(error))) from None

    def schema(self) -> dict[str, Any]:
        """Return the JSON schemas of the server's `action` and its other records."""
        match self.get("/schema"):
            case {"action": dict()} as schemas:
                return dict(schemas)
        raise BenchmarkError(f"{self.where} is no OpenEnv server: it has no /schema.")

    def splits(self) -> list[Split]:
        """Return the splits of the server's own tasks, if it lists any."""
        if self._name is None:
            return []
        found = []
        for split in self.get(f"/{self._name}/splits") or []:
            name = split["name"]
            size = self.get(f"/{self._name}/num_tasks", {"split": name})["num_tasks"]
            if size:
                first = self.task(name, 0)
                steps = first.get("max_steps") if isinstance(first, dict) else None
                found.append(Split(name, split.get("type") != "train", size, steps))
        return found

    def task(self, split: str, index: int) -> Any:
        """Return the server's record of a listed task, if it gives one."""
        answer = self.get(f"/{self._name}/task", {"split": split, "index": index})
        return (answer or {}).get("task")

    def list_tools(self) -> list[Message]:
        """Return the MCP tools of the episode that has begun."""
        # Only a step lists the tools of the server's mode, but an action's subclass refuses it.
        with suppress(Declined):
            stepped = self.step({"type": "list_tools"}).observation.get("tools")
            if stepped:
                return list(stepped)
        with self.sessions.turn(self.connection):
            match self._ask(LIST_TOOLS):
                case {"result": {"tools": [_, *_] as tools}}:
                    return list(tools)
        raise BenchmarkError(f"{self.where} takes calls of MCP tools, and lists none.")

    def reset(self, options: Message) -> Reply:
        """Begin an episode."""
        self._episode = []
        return self._send({"type": "reset", "data": options})

    def step(self, action: Message) -> Reply:
        """Run an action, or raise `Invalid`."""
        return self._send({"type": "step", "data": action})

    def close(self) -> None:
        self.sessions.forget(self.connection)

    @cached_property
    def _name(self) -> str | None:
        names = self.get("/list_environments")
        return str(names[0]) if names else None

    def _send(self, message: Message) -> Reply:
        """If another episode has taken the session meanwhile, play this one again up to here."""
        with self.sessions.turn(self.connection) as lasted:
            if not lasted:
                self._replay()
            reply = self._play(message)
            self._episode.append((message, reply))
        return reply

    def _replay(self) -> None:
        for message, reply in self._episode:
            if self._play(message).content != reply.content:
                raise BenchmarkError(
                    f"{self.where} did not repeat an episode that had to share its session. "
                    "Let it hold more sessions, and set options.sessions to their number."
                )

    def _play(self, message: Message) -> Reply:
        data = self._ask(message)
        try:
            reply = Reply.model_validate(data)
        except ValidationError:
            raise BenchmarkError(f"{self.where} answers with no observation.") from None
        if data.get("metadata"):  # a server may send it only beside the observation
            reply.observation.setdefault("metadata", data["metadata"])
        return reply

    def _ask(self, message: Message) -> Any:
        answer = self.get(SESSION, message)
        data = answer["data"]
        if answer["type"] != "error":
            return data
        said = self._mask.in_error(str(data.get("message")))[:500]
        if data.get("code") == "VALIDATION_ERROR":
            faults = data.get("errors") or [{"loc": ["action"], "msg": said}]
            lines = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in faults]
            raise Invalid(self._mask.in_error(" ".join(lines)))
        if data.get("code") == "CAPACITY_REACHED":
            cure = "Lower options.sessions, or end its other clients."
            raise BenchmarkError(f"{self.where} answers: {said} {cure}")
        raise Declined(f"{self.where} answers: {said}")

    def _explain(self, error: Exception) -> str:
        if isinstance(error, HTTPError) and error.code == 401:
            return f"{self.where} wants a valid token. Name its variable in options.api_key_env."
        cause = str(error.reason if type(error) is URLError else error) or type(error).__name__
        return f"{self.where} does not answer as OpenEnv: {cause}"
