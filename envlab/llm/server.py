"""A model behind an OpenAI-compatible endpoint: llama-server, vLLM or Ollama."""

import json
import re
import sys
import threading
import time
from typing import Any

from pydantic import BaseModel, ValidationError

from envlab.core.errors import Cancelled, InputError, ModelError
from envlab.llm.completion import Completion, Usage
from envlab.llm.connection import Connection, Failure, Late
from envlab.llm.model import Message, ModelSettings, Request, record
from envlab.llm.reply import Reply

PAUSES = (0.5, 2.0, 5.0)  # seconds before each retry, after a server's failure
LISTING_SECONDS = 10
NO_SYSTEM_ROLE = re.compile(r"(?i)system.{0,20}(role|message|prompt)|role.{0,40}(system|alternate)")
BYTES_A_TOKEN = 3  # servers share no way to count, so err on the safe side
CONTINUE = "Continue this text. Give only what comes next.\n\n"
# A reasoning model thinks by default, at the cost of `max_tokens`. Other servers may refuse these
# fields, so they go by the owner that /models states: "library" is Ollama's.
NO_THINKING: dict[str, dict[str, Any]] = {
    "llamacpp": {"chat_template_kwargs": {"enable_thinking": False}},
    "vllm": {"chat_template_kwargs": {"enable_thinking": False}},
    "library": {"reasoning_effort": "none"},
}


class Listed(BaseModel):
    id: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None  # vLLM refuses a request whose `max_tokens` could pass it


class Listing(BaseModel):
    data: list[Listed]


class Server:
    parallel = 16

    def __init__(self, settings: ModelSettings) -> None:
        assert settings.url
        self.settings, self.url = settings, settings.url.rstrip("/")
        self.name, self.tokens = settings.model, 0
        self.device = f"server {self.url}"
        self._connection, self._has_system_role = Connection(settings), True
        try:
            models = self._models()
        except BaseException:
            self.close()
            raise
        self._window = next((m.max_model_len for m in models if m.id == self.name), None)
        self.context = min(settings.context, self._window or settings.context)
        self._no_thinking = next(
            (NO_THINKING[m.owned_by] for m in models if m.owned_by in NO_THINKING), {}
        )

    def count(self, text: str) -> int:
        return len(text.encode(errors="replace")) // BYTES_A_TOKEN + 1

    def complete(self, request: Request) -> Reply:
        began, schema, problem = time.monotonic(), _schema(request), ""
        body = self._body(request, schema)
        used = sum(self.count(message["content"]) for message in body["messages"])
        room = max(1, self._window - used) if self._window else sys.maxsize
        # With a schema, the thought is a field of the reply.
        switch = self._no_thinking if schema or not request.think else {}
        for attempt, pause in enumerate((*PAUSES, 0)):
            # A reply that was cut short would be cut again with the same seed and limit.
            limit = min(body["max_tokens"] << attempt, room)
            varied = body | switch | {"seed": request.seed + attempt, "max_tokens": limit}
            try:
                answer, messages = self._post(varied, request.cancelled)
                completion = Completion.model_validate(answer)
                text = _read(request, schema, completion)
            except Failure as failure:
                problem = str(failure)
                if any(field in problem for field in switch):
                    switch = {}
                elif not failure.transient or failure.wait:
                    raise ModelError(f"{self.url} refused: {problem}") from failure
                elif request.cancelled.wait(0 if isinstance(failure, Late) else pause):
                    raise Cancelled from None
            except (ValidationError, AttributeError, RecursionError):
                problem = "its answer is no chat completion"
            except ValueError as error:
                problem = f"its reply cannot be read, since {error}"
                if completion.choices[0].finish_reason != "length":
                    switch = {}  # some servers drop the schema when thinking is off
            else:
                usage = completion.usage or Usage()
                self.tokens += usage.completion_tokens
                if request.on_text:
                    request.on_text(completion.raw)
                prompt = json.dumps(messages, ensure_ascii=False, indent=1)
                costs = usage.prompt_tokens, usage.completion_tokens, time.monotonic() - began
                return Reply(text, completion.raw, prompt, *costs)
        raise ModelError(f"{self.url} failed {len(PAUSES) + 1} times: {problem}")

    def close(self) -> None:
        self._connection.close()

    def _models(self) -> list[Listed]:
        try:
            listing = self._connection.call("/models", None, threading.Event(), LISTING_SECONDS)
            return Listing.model_validate(listing).data
        except Failure as failure:
            if failure.status in (401, 403):
                said = f"{self.url} wants a valid API key. Name it with api_key_env"
            elif failure.status in (None, 404):
                said = f"No model server answers at {self.url}/models. "
                said += "Start it, and check that the url ends in /v1"
            else:
                said = f"{self.url} is not ready"
            raise InputError(f"{said}. The reason: {failure}.") from failure
        except ValidationError:
            return []  # the list only refines requests

    def _body(self, request: Request, schema: dict[str, Any] | None) -> dict[str, Any]:
        messages = request.prompt
        if isinstance(messages, str):  # only the chat endpoint takes a schema on every server
            messages = [{"role": "user", "content": CONTINUE + messages}]
        body = {
            "model": self.name,
            "messages": messages,
            "temperature": request.temperature,
            "max_tokens": request.max_tokens + 2 * request.think,
        }
        if schema:
            named = {"name": "reply", "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        return body

    def _post(self, body: dict[str, Any], cancelled: threading.Event) -> tuple[Any, list[Message]]:
        """Return the server's answer, and the messages in the form that it took."""

        def post(messages: list[Message]) -> tuple[Any, list[Message]]:
            path, sent = "/chat/completions", body | {"messages": messages}
            return self._connection.call(path, sent, cancelled, self.settings.timeout), messages

        first, *rest = messages = body["messages"]
        if first["role"] != "system":
            return post(messages)
        if self._has_system_role:
            try:
                return post(messages)
            except Failure as failure:
                if not NO_SYSTEM_ROLE.search(str(failure)):
                    raise
        joined = "\n\n".join(message["content"] for message in messages[:2])
        answered = post([{"role": "user", "content": joined}, *rest[1:]])
        self._has_system_role = False
        return answered


def _schema(request: Request) -> dict[str, Any] | None:
    answer = {"enum": list(request.choices)} if request.choices else request.schema
    if answer is None:
        return None
    thought = {"type": "string", "maxLength": min(1500, 4 * request.think)}
    return record(thought=thought, answer=answer) if request.think else record(answer=answer)


def _read(request: Request, schema: dict[str, Any] | None, completion: Completion) -> str:
    if schema is None:
        return completion.text(request)
    answer = completion.value(schema)["answer"]
    return str(answer) if request.choices else json.dumps(answer)
