"""An agent's logs: one chat a line, as OpenAI-style messages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from envlab.core.errors import InputError
from envlab.core.records import REPLY, Action, Tool, ordered, reply
from envlab.harness.files import json_lines, parse_json, validate
from envlab.harness.parsing import parse
from envlab.llm.completion import CalledFunction, Text, ToolCall
from envlab.llm.json_calls import first_call

MAX_BYTES = 500_000_000


class LoggedMessage(BaseModel):
    role: str
    content: Text = ""
    tool_calls: list[ToolCall] | None = None
    function_call: CalledFunction | None = None

    @property
    def calls(self) -> list[CalledFunction]:
        if self.function_call:
            return [self.function_call]
        return [call.function for call in self.tool_calls or ()]


class LoggedChat(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    messages: list[LoggedMessage]
    task: str | None = None


@dataclass(frozen=True)
class Log:
    task: str | None  # its id, if the line names it
    request: str  # the first message of the user
    answers: list[LoggedMessage]

    def actions(self, tools: list[Tool], first: str) -> list[Action]:
        """Return the actions of a Stage that the request retells, and then the agent's own."""
        retold = self.request.partition(first)[2].split("\n")
        actions = [parse(line[2:], tools) for line in retold if line.startswith("> ")]
        for message in self.answers:
            if message.calls:
                actions += filter(None, map(_action, message.calls))
            elif call := first_call(message.content):
                actions.append(call)
            elif REPLY not in tools:
                actions.append(parse(message.content, tools))
            elif message is self.answers[-1]:  # earlier words would end the episode
                actions.append(reply(message.content))
        return [ordered(action, tools) for action in actions]


def read(path: Path) -> list[Log]:
    """Return a file's chats, or raise `InputError`."""
    logs = []
    for where, data in json_lines(path, MAX_BYTES):
        chat = validate(LoggedChat, data, where)
        roles = [message.role.lower() for message in chat.messages]
        if "user" not in roles:
            raise InputError(f"{where} has no message with the role user.")
        pairs = zip(chat.messages, roles, strict=True)
        answers = [message for message, role in pairs if role == "assistant"]
        logs.append(Log(chat.task, chat.messages[roles.index("user")].content, answers))
    if not logs:
        raise InputError(f"{path} holds no chat.")
    return logs


def _action(call: CalledFunction) -> Action | None:
    """Return None for a call that its agent has garbled, which no tool has run."""
    arguments: Any = call.arguments or {}
    try:
        if isinstance(arguments, str):
            arguments = parse_json(arguments, "a call", finite=True)
    except InputError:
        return None
    return Action(call.name, arguments) if call.name and isinstance(arguments, dict) else None
