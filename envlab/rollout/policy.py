"""A language model as the policy. By default its output is constrained, so that it parses."""

import json
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from envlab.core.credentials import without_credentials
from envlab.core.digests import digest
from envlab.core.records import REPLY, Action, Tool
from envlab.harness.parsing import parse
from envlab.llm.json_calls import first_call
from envlab.llm.messages import arguments_schema, declared, record
from envlab.llm.model import ModelSettings, Request, ToolUser, fitted
from envlab.llm.models import Models
from envlab.llm.reply import Reply, Trace
from envlab.rollout import prompt
from envlab.rollout.examples import Examples
from envlab.rollout.turn import Turn

CHOICE_TOKENS = 64  # room left for an admissible action
SAMPLED = {"context", "style", "examples", "temperature", "think", "max_tokens"}
SAMPLED |= {"top_k", "top_p", "min_p", "constrained"}


class PolicySettings(ModelSettings):
    style: Literal["chat", "tools", "transcript", "compact"] = "chat"
    """The form of the prompt: `chat`, `tools`, `transcript` or `compact`."""
    examples: int = Field(0, ge=0, le=8)
    """How many known solutions of other training tasks the prompt shows."""
    temperature: float = Field(0.7, ge=0, le=5)
    """The temperature of sampling."""
    think: int = Field(0, ge=0)
    """The free tokens before each action."""
    max_tokens: int = Field(512, ge=16)
    """The tokens of an action that is not listed. A quarter of the context is the most."""
    constrained: bool = True
    """Whether the model can write only what the benchmark takes."""
    parallel: int | None = Field(None, ge=1, le=256)
    """The rollouts in flight. By default, the memory plan or the server says."""
    function: str | None = Field(None, repr=False)
    """A function in place of the model, as `FILE.py:NAME`."""
    command: tuple[str, ...] | None = Field(None, min_length=1, repr=False)
    """A program in place of the model, as a list of words."""

    @property
    def is_model(self) -> bool:
        """Whether envlab asks a language model itself."""
        return not (self.function or self.command)

    @field_validator("command", mode="before")
    @classmethod
    def _as_words(cls, command: Any) -> Any:
        return without_credentials(shlex.split(command) if isinstance(command, str) else command)

    @property
    def short_replies(self) -> bool:
        return not self.think

    @property
    def asked_at_once(self) -> int | None:
        return self.parallel

    @model_validator(mode="after")
    def _consistent(self) -> "PolicySettings":
        if self.function is not None and ":" not in self.function:
            raise ValueError(f"a function is named as FILE.py:NAME, not {self.function}")
        if self.function and self.command:
            raise ValueError("function and command do not go together")
        if self.think > self.context // 3:
            raise ValueError("think may take a third of the context at most")
        if self.examples and self.style == "compact":
            raise ValueError('style = "compact" shows no examples')
        return self


class ModelPolicy:
    def __init__(
        self, settings: PolicySettings, models: Models, examples: Examples, traced: bool = False
    ) -> None:
        self.settings = settings
        self.models = models
        self.examples = examples
        self.model = models.digest(settings)
        self.traced = traced

    @cached_property
    def hash(self) -> str:
        return digest(self.model, self.settings.model_dump(include=SAMPLED))

    @property
    def parallel(self) -> int:
        return self.settings.parallel or self.models.get(self.settings).parallel

    def act(self, turn: Turn, cancelled: threading.Event) -> tuple[Action, Reply]:
        form = self._form(turn)
        changes = partial(
            replace, cancelled=cancelled, seat=turn.scope.seat, keeps_chat=form != "transcript"
        )
        reply = self._ask(turn, changes)
        choices = self._choices(turn)
        if reply.text in choices:
            return choices[reply.text], reply
        if form == "tools" or self.settings.constrained:
            return Action(**json.loads(reply.text)), reply
        return first_call(reply.text) or parse(reply.text, turn.tools), reply

    def trace(self, turn: Turn, action: Action) -> Trace:
        """Return the trace that the model would have left by answering with `action`."""
        text = prompt.action_text(action, self._form(turn) == "tools" or not turn.admissible)
        trace = self._ask(turn, partial(replace, dictated=text, traced=True, think=0)).trace
        assert trace
        return trace

    def _form(self, turn: Turn) -> prompt.Form:
        return form_of(self.settings.style, turn.tools, self.models.get(self.settings))

    def _choices(self, turn: Turn) -> dict[str, Action]:
        in_json = self._form(turn) == "tools"
        found: dict[str, Action] = {}
        for action in turn.admissible or ():
            found.setdefault(prompt.action_text(action, in_json), action)
        return found

    def _ask(self, turn: Turn, change: Callable[[Request], Request]) -> Reply:
        settings = self.settings
        model = self.models.get(self.settings)
        form = self._form(turn)
        context = min(settings.context, model.context)
        written = min(settings.max_tokens, context // 4)
        longest = context - settings.think - (CHOICE_TOKENS if turn.admissible else written)
        room = longest - (0 if turn.admissible else CHOICE_TOKENS)
        examples = self.examples(turn.benchmark, turn.task)
        shown = prompt.compact(turn) if settings.style == "compact" else turn

        def ask(less: int) -> Reply:
            built = prompt.build(shown, examples, form, room - less, model.count)
            request = Request(
                built.prompt,
                choices=tuple(self._choices(turn)),
                schema=None if turn.admissible else action_schema(turn.tools),
                tools=declared(turn.tools) if form == "tools" else (),
                words=form == "tools" and REPLY in turn.tools,
                constrained=settings.constrained,
                longest=longest,
                begins=not turn.history,
                think=settings.think,
                max_tokens=written,
                temperature=settings.temperature,
                truncation=settings.truncation,
                seed=turn.seed,
                traced=self.traced,
            )
            text = built.prompt if isinstance(built.prompt, str) else built.prompt[0]["content"]
            given = tuple(skill.id for skill in turn.skills if skill.text.strip() in text)
            return replace(model.complete(change(request)), skills=given, trimmed=built.trimmed)

        return fitted(ask)


def form_of(style: str, tools: Sequence[Tool], model: ToolUser) -> prompt.Form:
    """Return the form of a style's prompts. Where words are a `reply`, actions must be calls."""
    if style not in ("chat", "tools"):
        return "transcript"
    if REPLY in tools:
        return "tools" if model.takes_tools else "chat"
    return "tools" if style == "tools" and model.calls_tools else "chat"


def action_schema(tools: list[Tool]) -> dict[str, Any]:
    """Return the JSON schema of a call to one of these tools."""
    calls = [record(name={"const": tool.name}, kwargs=arguments_schema(tool)) for tool in tools]
    return {"anyOf": calls}
