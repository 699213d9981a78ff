"""A model behind an OpenAI-compatible endpoint: llama-server, vLLM, Ollama or LM Studio."""

import json
import re
import sys
import threading
import time
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from pydantic import ValidationError

from envlab.core.errors import Cancelled, InputError, ModelError
from envlab.llm.chat_format import QUESTION, TOOL
from envlab.llm.completion import Completion, Usage
from envlab.llm.connection import Connection, Late, RequestFailure
from envlab.llm.dialects import OLLAMA
from envlab.llm.messages import Message, declaration, without_system
from envlab.llm.model import ModelSettings, Overflow, Request
from envlab.llm.reply import Chat, Reply
from envlab.llm.server_listing import ServerListing
from envlab.llm.server_load import ServerLoad, cache_full
from envlab.llm.server_request import ServerRequest
from envlab.llm.server_tokens import ServerTokens

PAUSES = (0.5, 2.0, 5.0)  # seconds before each retry, after a server's failure
NO_SYSTEM_ROLE = re.compile(r"(?i)system.{0,20}(role|message|prompt)|role.{0,40}(system|alternate)")
TOO_LONG = re.compile(r"(?i)context (length|size|window)")


class Server:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.name = settings.model
        self.tokens = 0
        self._connection = Connection(settings)
        self.url = self._connection.url
        self.device = f"server {self.url}"
        self._has_system_role = True
        try:
            self._listing = ServerListing(self._connection, self.name)
            self._window = self._listing.model.max_model_len if self._listing.model else None
            stated = self._window or self._listing.props.context or self._ollama_context()
        except BaseException:
            self.close()
            raise
        self.context = min(settings.context, stated or settings.context)
        self._dialect = self._listing.dialect
        # A request that waits in the server's queue would use up its timeout there.
        self.parallel = self._listing.props.total_slots or self._dialect.parallel
        self._load = ServerLoad(self.parallel)
        self._counter = ServerTokens(self._connection, self.name, self._dialect)
        # Whether the model has a thought of its own. Its first reply tells.
        self._thinks = False if self._dialect.thinking_on is None else None

    @cached_property
    def calls_tools(self) -> bool:
        """A server either refuses tools that the template has no place for, or leaves them out."""
        plain = self._one_token()
        try:
            without, shown = (
                Completion.model_validate(self._post(body, threading.Event())[0]).usage or Usage()
                for body in (
                    plain,
                    plain | {"tools": [declaration(TOOL)], "tool_choice": "required"},
                )
            )
        except RequestFailure as failure:
            if "tool" in str(failure).lower():
                return False
            if failure.status is None:
                raise ModelError(f"{self.url} failed: {failure}") from failure
            return True  # the request itself will tell
        except ValidationError:
            return True
        return not without.prompt_tokens or shown.prompt_tokens > without.prompt_tokens

    @property
    def takes_tools(self) -> bool:
        return self.calls_tools

    def count(self, text: str) -> int:
        return self._counter.count(text)

    def complete(self, request: Request) -> Reply:
        began = time.monotonic()
        problem = ""
        switches = True
        asked = ServerRequest(request, bool(request.tools), self._thinks is not False)
        used = self._count(asked)
        room = max(1, self._window - used) if self._window else sys.maxsize
        for attempt, pause in enumerate((*PAUSES, 0)):
            # A reply that was cut short would be cut again with the same seed and limit.
            limit = min((request.max_tokens + 2 * request.think) << attempt, room)
            switch = self._switch(asked) if switches else {}
            varied = {"model": self.name, "seed": request.seed + attempt, "max_tokens": limit}
            try:
                answer, messages = self._post(asked.body | switch | varied, request.cancelled)
                completion = Completion.model_validate(answer)
                text = asked.read(completion)
            except RequestFailure as failure:
                problem = str(failure)
                if any(field in problem for field in switch):
                    switches = False
                elif cache_full(failure):  # another program's requests have filled it
                    if request.cancelled.wait(pause):
                        raise Cancelled from None
                elif TOO_LONG.search(problem):
                    raise Overflow(used // 5 + 1, f"{self.url} refused: {problem}") from failure
                elif asked.own_call and failure.status == 500:  # it could not parse the call
                    asked = replace(asked, own_call=False)
                elif not failure.transient or failure.wait:
                    raise ModelError(f"{self.url} refused: {problem}") from failure
                elif request.cancelled.wait(0 if isinstance(failure, Late) else pause):
                    raise Cancelled from None
            except (ValidationError, AttributeError, RecursionError):
                problem = "its answer is no chat completion"
            except ValueError as error:
                problem = f"its reply cannot be read, since {error}"
                cut = completion.choices[0].finish_reason == "length"
                if not cut and self._finds_no_thought(asked, completion):
                    return self.complete(request)
                # Some servers drop the schema when thinking is off.
                switches = switches and (cut or asked.own_call)
                asked = ServerRequest(request, False, asked.own_thought and not cut)
            else:
                usage = completion.usage or Usage()
                self._learn(used, usage)
                if self._finds_no_thought(asked, completion):
                    return self.complete(request)
                if request.on_text:
                    request.on_text(completion.raw)
                prompt = json.dumps(messages, ensure_ascii=False, indent=1)
                costs = usage.prompt_tokens, usage.completion_tokens, time.monotonic() - began
                thought = completion.thought
                chat = self._as_read(request, text, thought) if request.keeps_chat else None
                return Reply(
                    text,
                    completion.raw,
                    prompt,
                    *costs,
                    thought=thought,
                    said=completion.said,
                    further_calls=completion.further_calls,
                    chat=chat,
                )
        raise ModelError(f"{self.url} failed {len(PAUSES) + 1} times: {problem}")

    def close(self) -> None:
        self._connection.close()

    def _as_read(self, request: Request, text: str, thought: str) -> Chat:
        messages = request.answered(text, thought)
        if not self._has_system_role:
            messages = without_system(messages)
        return Chat([{**turn} for turn in messages], [declaration(tool) for tool in request.tools])

    def _one_token(self) -> dict[str, Any]:
        return {"model": self.name, "messages": [QUESTION], "max_tokens": 1}

    def _ollama_context(self) -> int | None:
        """Ollama cuts a long prompt in silence, and states the context of a loaded model only."""
        if self._listing.dialect is not OLLAMA:
            return None
        running = self._listing.ollama_running()
        if running is None:
            return None
        if running.named(self.name) is None:
            try:
                self._chat(self._one_token(), threading.Event())
            except RequestFailure as failure:
                raise InputError(f"{self.url} cannot load {self.name}: {failure}.") from failure
            running = self._listing.ollama_running()
        loaded = running.named(self.name) if running else None
        return loaded.context_length if loaded else None

    def _count(self, asked: ServerRequest) -> int:
        texts = []
        for message in asked.messages:
            texts += [message["content"], message.get("reasoning_content", "")]
            if "tool_calls" in message:
                texts.append(json.dumps(message["tool_calls"]))
        texts += [json.dumps(declaration(tool)) for tool in asked.request.tools]
        return sum(map(self.count, texts))

    def _switch(self, asked: ServerRequest) -> dict[str, Any]:
        """A reasoning model thinks by default, at the cost of `max_tokens`."""
        thinks = asked.request.think and (asked.own_thought or not asked.schema)
        return (self._dialect.thinking_on or {}) if thinks else self._dialect.thinking_off

    def _finds_no_thought(self, asked: ServerRequest, completion: Completion) -> bool:
        """Learn whether the model thinks. If it does not, its thought is asked for as a field.

        Such a reply may also be unreadable: Ollama applies a schema only after a thought.
        """
        if not (asked.request.think and asked.own_thought and asked.schema):
            return False
        if self._thinks is None:
            self._thinks = bool(completion.thought)
        return not self._thinks

    def _learn(self, counted: int, usage: Usage) -> None:
        self.tokens += usage.completion_tokens
        if usage.prompt_tokens > self.context / 2:  # a short prompt is mostly the template's
            self._counter.correct(counted, usage.prompt_tokens)

    def _post(self, body: dict[str, Any], cancelled: threading.Event) -> tuple[Any, list[Message]]:
        """Return the server's answer, and the messages in the form that it took."""

        def post(messages: list[Message]) -> tuple[Any, list[Message]]:
            sent = body | {"messages": [self._in_dialect(message) for message in messages]}
            return self._load.send(partial(self._chat, sent, cancelled), cancelled), messages

        messages = body["messages"]
        if messages[0]["role"] != "system":
            return post(messages)
        if self._has_system_role:
            try:
                return post(messages)
            except RequestFailure as failure:
                if not NO_SYSTEM_ROLE.search(str(failure)):
                    raise
        answered = post(without_system(messages))
        self._has_system_role = False
        return answered

    def _in_dialect(self, message: Message) -> dict[str, Any]:
        """Return a message with its thought where this server reads it."""
        fields: dict[str, Any] = dict(message)
        thought = fields.pop("reasoning_content", None)
        if thought:
            fields |= dict.fromkeys(self._dialect.thought_fields, thought)
        return fields

    def _chat(self, body: dict[str, Any], cancelled: threading.Event) -> Any:
        return self._connection.call("/chat/completions", body, cancelled, self.settings.timeout)
