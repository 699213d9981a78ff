"""A language model as the policy. Its output is constrained, so an action always parses."""

import hashlib
import json
import threading
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, model_validator

from envlab.core.records import Action, Tool
from envlab.llm.model import ModelSettings, Request, record
from envlab.llm.models import Models, digest
from envlab.llm.reply import Reply, Trace
from envlab.rollout import prompt
from envlab.rollout.examples import Examples
from envlab.rollout.turn import Turn

CHOICE_TOKENS = 64  # room left for an admissible action
SAMPLED = {"context", "style", "examples", "temperature", "think", "max_tokens"}


class PolicySettings(ModelSettings):
    style: Literal["chat", "transcript", "compact"] = "chat"
    examples: int = Field(0, ge=0, le=8)
    temperature: float = Field(0.7, ge=0, le=5)
    think: int = Field(0, ge=0)
    max_tokens: int = Field(512, ge=16)  # of an action written as JSON
    parallel: int | None = Field(None, ge=1, le=256)

    @model_validator(mode="after")
    def _leaves_room(self) -> "PolicySettings":
        if self.think > self.context // 3:
            raise ValueError("think may take a third of the context at most")
        if self.examples and self.style == "compact":
            raise ValueError('style = "compact" shows no examples')
        return self


class ModelPolicy:
    def __init__(
        self, settings: PolicySettings, models: Models, examples: Examples, traced: bool = False
    ) -> None:
        self.settings, self.models, self.examples = settings, models, examples
        self.model, self.traced = digest(settings), traced

    @cached_property
    def hash(self) -> str:
        sampled = self.settings.model_dump_json(include=SAMPLED)
        return hashlib.sha256(f"{self.model} {sampled}".encode()).hexdigest()[:16]

    @property
    def parallel(self) -> int:
        return self.settings.parallel or self.models.get(self.settings).parallel

    def _request(self, turn: Turn) -> Request:
        settings, model = self.settings, self.models.get(self.settings)
        context = min(settings.context, model.context)
        written = min(settings.max_tokens, context // 4)
        room = context - settings.think - CHOICE_TOKENS - (0 if turn.admissible else written)
        examples = self.examples(turn.benchmark, turn.task)
        chat, begins = settings.style == "chat", not turn.history
        turn = prompt.compact(turn) if settings.style == "compact" else turn
        return Request(
            prompt.build(turn, examples, chat=chat, room=room, count=model.count),
            choices=tuple(dict.fromkeys(map(str, turn.admissible or ()))),
            schema=None if turn.admissible else action_schema(turn.tools),
            begins=begins,
            think=settings.think,
            max_tokens=written,
            temperature=settings.temperature,
            seed=turn.seed,
            traced=self.traced,
        )

    def act(self, turn: Turn, cancelled: threading.Event) -> tuple[Action, Reply]:
        request = replace(self._request(turn), cancelled=cancelled)
        reply = self.models.get(self.settings).complete(request)
        if turn.skills:  # those that the prompt had room for
            asked = request.prompt
            text = asked if isinstance(asked, str) else asked[0]["content"]
            given = tuple(skill.id for skill in turn.skills if skill.text.strip() in text)
            reply = replace(reply, skills=given)
        if turn.admissible:
            return next(action for action in turn.admissible if str(action) == reply.text), reply
        return Action(**json.loads(reply.text)), reply

    def trace(self, turn: Turn, action: Action, *, among: bool = False) -> Trace:
        """Return the trace that the model would have left by answering with `action`.

        With `among`, it holds only the tokens that tell the action from the other admissible ones.
        """
        text = prompt.action_text(action, not turn.admissible)
        request = replace(self._request(turn), dictated=text, among=among, traced=True, think=0)
        trace = self.models.get(self.settings).complete(request).trace
        assert trace
        return trace


def action_schema(tools: list[Tool]) -> dict[str, Any]:
    """Return the JSON schema of a call to one of these tools."""

    def call(tool: Tool) -> dict[str, Any]:
        given = tool.parameters
        kwargs = {
            p.name: {"enum": list(p.choices)} if p.choices else {"type": p.type} for p in given
        }
        required = [p.name for p in given if p.required]
        return record(name={"const": tool.name}, kwargs={**record(**kwargs), "required": required})

    return {"anyOf": [call(tool) for tool in tools]}
