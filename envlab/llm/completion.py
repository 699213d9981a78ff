"""A server's chat completion, and the reply in it, wherever the server has put that."""

import json
from typing import Annotated, Any

import jsonschema
from pydantic import BaseModel, BeforeValidator, Field

from envlab.core.records import Action
from envlab.llm.json_calls import objects
from envlab.llm.model import THINK_CLOSE, THINK_OPEN, Request


def _text(content: Any) -> Any:
    """Return the text of a field that may be null, or a list of typed parts."""
    if not isinstance(content, list):
        return content or ""
    parts = ({"text": part} if isinstance(part, str) else part for part in content)
    return "".join(p.get("text") or "" for p in parts if p.get("type", "text") == "text")


Text = Annotated[str, BeforeValidator(_text)]
Count = Annotated[int, BeforeValidator(lambda count: count if isinstance(count, int) else 0)]


class CalledFunction(BaseModel):
    name: str | None = None
    arguments: Any = None

    def __str__(self) -> str:
        given = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        return f"{self.name}({given})" if self.name else given


class ToolCall(BaseModel):
    function: CalledFunction


class ServerAnswer(BaseModel):
    content: Text = ""
    reasoning_content: Text = ""
    reasoning: Text = ""
    refusal: Text = ""
    tool_calls: list[ToolCall] | None = None

    @property
    def thought(self) -> str:
        return self.reasoning_content or self.reasoning


class ServerChoice(BaseModel):
    message: ServerAnswer
    finish_reason: str | None = None


class Usage(BaseModel):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0


class Completion(BaseModel):
    choices: list[ServerChoice] = Field(min_length=1)
    usage: Usage | None = None

    @property
    def raw(self) -> str:
        """All that the model wrote, its thought first."""
        thought = self.choices[0].message.thought
        return (f"{THINK_OPEN}{thought}{THINK_CLOSE}" if thought else "") + self._written

    @property
    def thought(self) -> str:
        """What the model thought, whether or not the server has parted it from the reply."""
        return self.raw.rpartition(THINK_CLOSE)[0].strip().removeprefix(THINK_OPEN).strip()

    @property
    def call(self) -> dict[str, Any]:
        """The first tool call, as an action's fields. Raises `ValueError` if there is none."""
        if not (calls := self.choices[0].message.tool_calls):
            raise ValueError(f"it calls no tool: {self.raw[:120]!r}")
        given = calls[0].function.arguments or {}
        kwargs = json.loads(given) if isinstance(given, str) else given
        return {"name": calls[0].function.name, "kwargs": kwargs}

    @property
    def said(self) -> str:
        """The text that stands beside its calls."""
        content = self.choices[0].message.content if self.calls_a_tool else ""
        return content.rpartition(THINK_CLOSE)[2].strip()

    @property
    def further_calls(self) -> tuple[Action, ...]:
        """The calls after the first. One whose arguments are no object has none."""
        calls = []
        for call in (self.choices[0].message.tool_calls or [])[1:]:
            given = call.function.arguments
            kwargs: Any = next(objects(given), {}) if isinstance(given, str) else given
            calls.append(
                Action(call.function.name or "", kwargs if isinstance(kwargs, dict) else {})
            )
        return tuple(calls)

    @property
    def calls_a_tool(self) -> bool:
        return bool(self.choices[0].message.tool_calls)

    def text(self, request: Request) -> str:
        """Return a reply of free text, or raise `ValueError`."""
        written = self._after_thought()
        # A server cannot be made to start with the opening, so find where it did.
        _, found, rest = written.partition(request.opening) if request.opening else ("", "", "")
        text = found + rest if found else written.strip()
        cut = text.find(request.stop, len(found)) if request.stop else -1
        return text if cut < 0 else text[:cut]

    def value(self, schema: dict[str, Any]) -> Any:
        """Return the last JSON object in the reply that fits a schema, or raise `ValueError`."""
        try:
            values = [json.loads(self._written)]  # first, since its strings may hold any mark
        except ValueError:  # some servers file the whole reply as reasoning
            values = list(objects(self._after_thought().strip() or self.raw))
        fitting = list(filter(jsonschema.Draft202012Validator(schema).is_valid, values))
        if not fitting:
            written = self.raw or self.choices[0].message.refusal
            raise ValueError(f"it holds no JSON that fits the schema: {written[:120]!r}")
        return fitting[-1]

    @property
    def _written(self) -> str:
        message = self.choices[0].message
        return message.content + "".join(str(call.function) for call in message.tool_calls or ())

    def _after_thought(self) -> str:
        written = self._written.rpartition(THINK_CLOSE)[2]
        unfinished = not written.strip() or written.lstrip().startswith(THINK_OPEN)
        if unfinished and self.choices[0].finish_reason == "length":
            raise ValueError("thinking took all of its tokens")
        return written
