"""A model behind an OpenAI-compatible endpoint: llama-server, vLLM or Ollama."""

import json
import os
import sys
import threading
import time
from concurrent.futures import wait
from functools import partial
from typing import Any

import jsonschema
import requests
from pydantic import BaseModel, ValidationError

from envlab.core.errors import Cancelled, InputError, ModelError
from envlab.core.threads import in_background
from envlab.llm.model import THINK_CLOSE, ModelSettings, Request, record
from envlab.llm.reply import Reply

PAUSES = (0.5, 2.0, 5.0)  # seconds before each retry
POLL = 0.1
PASSING = {408, 429, 500, 502, 503, 504}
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
        self._headers = {}
        if variable := settings.api_key_env:
            if variable not in os.environ:
                raise InputError(f"${variable} is not set, and the recipe names it as the API key.")
            self._headers["Authorization"] = f"Bearer {os.environ[variable]}"
        models = self._models()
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
        for attempt, pause in enumerate((0, *PAUSES)):
            if request.cancelled.wait(pause):
                raise Cancelled
            try:
                # A reply that was cut short would be cut again with the same seed and limit.
                limit = min(body["max_tokens"] << attempt, room)
                varied = {"seed": request.seed + attempt, "max_tokens": limit}
                answer = self._post(body | varied, request.cancelled)
                choice = answer["choices"][0]
                raw = choice["message"]["content"]
                if not raw and choice.get("finish_reason") == "length":
                    raise ValueError("thinking took all of its tokens")
                text = _read(request, schema, raw)
            except (requests.RequestException, jsonschema.ValidationError) as error:
                problem = str(error).partition("\n")[0]
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                problem = f"its reply cannot be read ({error})"
            else:
                usage = answer.get("usage") or {}
                read, written = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
                self.tokens += written
                if request.on_text:
                    request.on_text(raw)
                prompt = json.dumps(body["messages"], ensure_ascii=False, indent=1)
                return Reply(text, raw, prompt, read, written, time.monotonic() - began)
        raise ModelError(f"{self.url} failed {len(PAUSES) + 1} times: {problem[:200]}")

    def close(self) -> None:
        """Do nothing: it holds nothing open."""

    def _models(self) -> list[Listed]:
        try:
            response = requests.get(f"{self.url}/models", headers=self._headers, timeout=10)
            if response.status_code == 401:
                raise InputError(f"{self.url} wants a valid API key. Name it with api_key_env.")
            response.raise_for_status()
            return Listing.model_validate_json(response.content).data
        except requests.RequestException as error:
            raise InputError(
                f"No model server answers at {self.url}/models ({type(error).__name__}). "
                "Start it, and check that the url ends in /v1."
            ) from error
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
        # With a schema, the thought is a field of the reply.
        return body | self._no_thinking if schema or not request.think else body

    def _post(self, body: dict[str, Any], cancelled: threading.Event) -> Any:
        url, timeout = f"{self.url}/chat/completions", self.settings.timeout
        posted = in_background(
            partial(requests.post, url, json=body, headers=self._headers, timeout=timeout)
        )
        while not wait([posted], POLL).done:
            if cancelled.is_set():
                raise Cancelled
        response = posted.result()
        if not response.ok and response.status_code not in PASSING:
            raise ModelError(f"{url} refused ({response.status_code}): {response.text[:200]}")
        response.raise_for_status()
        return response.json()


def _schema(request: Request) -> dict[str, Any] | None:
    answer = {"enum": list(request.choices)} if request.choices else request.schema
    if answer is None:
        return None
    thought = {"type": "string", "maxLength": min(1500, 4 * request.think)}
    return record(thought=thought, answer=answer) if request.think else record(answer=answer)


def _read(request: Request, schema: dict[str, Any] | None, raw: str) -> str:
    if schema is None:
        raw = raw.rpartition(THINK_CLOSE)[2]  # vLLM leaves it in, unless it has a reasoning parser
        # A server cannot be made to start with the opening, so find where it did.
        _, found, rest = raw.partition(request.opening) if request.opening else ("", "", "")
        text = found + rest if found else raw.strip()
        cut = text.find(request.stop, len(found)) if request.stop else -1
        return text if cut < 0 else text[:cut]
    jsonschema.validate(reply := json.loads(raw), schema)
    return str(reply["answer"]) if request.choices else json.dumps(reply["answer"])
