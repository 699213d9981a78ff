"""A chat in OpenAI's form, which templates and servers both read."""

import json
from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from envlab.core.records import REPLY, Action, Tool


class Function(TypedDict):
    name: str
    arguments: Any  # a dict for a template, and its JSON for a server


class Call(TypedDict):
    id: str
    type: str
    function: Function


class Message(TypedDict):
    role: str
    content: str
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[Call]]
    tool_call_id: NotRequired[str]


def message(role: str, content: str) -> Message:
    """Return a message of text alone."""
    return {"role": role, "content": content}


def exchange(number: int, action: Action, result: str, thought: str = "") -> list[Message]:
    """Return the assistant's call of a tool, and the tool's answer."""
    key = f"call{number:05}"  # Mistral's templates want nine letters or digits
    function: Function = {"name": action.name, "arguments": action.kwargs}
    call = message("assistant", "")
    call["tool_calls"] = [{"id": key, "type": "function", "function": function}]
    if thought:
        call["reasoning_content"] = thought
    return [call, {"role": "tool", "content": result, "tool_call_id": key}]


def retold(
    number: int, action: Action, result: str, thought: str = "", *, words: bool
) -> list[Message]:
    """Return a step of an agent that calls tools. With `words`, its `reply` is no call."""
    if words and action.name == REPLY.name and isinstance(action.kwargs.get("text"), str):
        return [message("assistant", action.kwargs["text"]), message("user", result)]
    return exchange(number, action, result, thought)


def without_system(messages: list[Message]) -> list[Message]:
    """Return a chat whose system message has become the start of the first user message."""
    system, first, *rest = messages
    return [message("user", f"{system['content']}\n\n{first['content']}"), *rest]


def record(**fields: Any) -> dict[str, Any]:
    """Return the JSON schema of an object with exactly these fields, in this order."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def arguments_schema(tool: Tool) -> dict[str, Any]:
    """Return the JSON schema of a tool's arguments."""
    given = tool.parameters
    fields = {p.name: p.whole_schema for p in given}
    return {**record(**fields), "required": [p.name for p in given if p.required]}


def declared(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    """Return the tools that a chat declares. An answer in words needs none."""
    return tuple(tool for tool in tools if tool != REPLY)


def declaration(tool: Tool) -> dict[str, Any]:
    """Return a tool as a chat declares it. Templates want a description of each part."""
    schema = arguments_schema(tool)
    for p in tool.parameters:
        schema["properties"][p.name].setdefault("description", "")
    del schema["additionalProperties"]
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}


def as_json(action: Action) -> str:
    """Return an action as a reply holds it."""
    return json.dumps(vars(action), ensure_ascii=False)
