"""A request as the body of a chat completion, and the reply read from the answer."""

import json
from dataclasses import dataclass
from typing import Any

import jsonschema

from envlab.core.records import Action, ordered, reply
from envlab.llm.completion import Completion
from envlab.llm.messages import Function, Message, as_json, declaration, message, record
from envlab.llm.model import Request

CONTINUE = "Continue this text. Give only what comes next.\n\n"


@dataclass(frozen=True)
class ServerRequest:
    """Without the model's own call or thought, each is a field of a JSON reply."""

    request: Request
    own_call: bool
    own_thought: bool

    @property
    def messages(self) -> list[Message]:
        prompt = self.request.prompt
        if isinstance(prompt, str):  # only the chat endpoint takes a schema on every server
            return [message("user", CONTINUE + prompt)]
        return [_with_json_arguments(message) for message in prompt]

    @property
    def schema(self) -> dict[str, Any] | None:
        if self._answer is None or self.own_call:
            return None
        if self.own_thought or not self.request.think:
            return record(answer=self._answer)
        thought = {"type": "string", "maxLength": min(1500, 4 * self.request.think)}
        return record(thought=thought, answer=self._answer)

    @property
    def body(self) -> dict[str, Any]:
        request = self.request
        body = {"messages": self.messages, "temperature": request.temperature}
        if self.own_call:
            body["tools"] = list(map(declaration, request.tools))
            body["tool_choice"] = "auto" if self._may_choose else "required"
            body["parallel_tool_calls"] = False
        elif self.schema:
            named = {"name": "reply", "schema": self.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        return body | request.truncation.given

    def read(self, completion: Completion) -> str:
        """Return the reply's text, or raise `ValueError`."""
        request = self.request
        if self.own_call and self._may_choose:
            return as_json(self._chosen(completion))
        if self._answer is None:
            return completion.text(request)
        answer = completion.value(self.schema)["answer"] if self.schema else completion.call
        if not jsonschema.Draft202012Validator(self._answer).is_valid(answer):
            raise ValueError(f"its call is none of those allowed: {json.dumps(answer)[:120]}")
        if not request.tools:
            return str(answer) if request.choices else json.dumps(answer)
        same = (choice for choice in request.choices if json.loads(choice) == answer)
        return next(same, as_json(ordered(Action(**answer), list(request.tools))))

    def _chosen(self, completion: Completion) -> Action:
        """Return the action as a plain tool loop would take it. The tools refuse a wrong call."""
        if not completion.calls_a_tool:
            return reply(completion.text(self.request))
        call = completion.call
        if not (isinstance(call["name"], str) and isinstance(call["kwargs"], dict)):
            raise ValueError(f"its call has no name or no arguments: {json.dumps(call)[:120]}")
        return ordered(Action(**call), list(self.request.tools))

    @property
    def _may_choose(self) -> bool:
        """Whether it is up to the model to call a tool."""
        return self.request.words or not self.request.constrained

    @property
    def _answer(self) -> dict[str, Any] | None:
        request = self.request
        if not (request.constrained or request.tools):
            return None
        if not request.choices:
            return request.schema
        return {"enum": [json.loads(c) if request.tools else c for c in request.choices]}


def _with_json_arguments(message: Message) -> Message:
    if "tool_calls" not in message:
        return message
    [call] = message["tool_calls"]
    arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    function: Function = {"name": call["function"]["name"], "arguments": arguments}
    return {**message, "tool_calls": [{**call, "function": function}]}
