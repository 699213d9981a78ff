"""HTTP calls to an OpenAI-compatible server: each with a deadline, and patient with a busy one."""

import asyncio
import json
import re
import threading
import time
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
import openai

from envlab.core.credentials import Mask, key_in, proxy_passwords
from envlab.core.errors import Cancelled, InputError
from envlab.core.hosts import is_local
from envlab.llm.model import ModelSettings

POLL = 0.1  # seconds between looks at a cancellation
LOADING_PAUSE = 1.0
TRANSIENT = {408, 409, 429, 500, 502, 503, 504}


class RequestFailure(Exception):
    """A call failed. The message holds the server's own words, if it gave any."""

    def __init__(self, said: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(said)
        self.status = status
        self.wait = wait  # the seconds that the server asks for

    @property
    def transient(self) -> bool:
        return self.status is None or self.status in TRANSIENT


class Late(RequestFailure):
    """A call has passed its deadline."""


class Connection:
    """Threads may share it. Calls run on an event loop, so that one can be broken off."""

    def __init__(self, settings: ModelSettings) -> None:
        assert settings.url
        self.url = settings.url.rstrip("/")
        self.root = self.url.removesuffix("/v1")  # of the paths beyond OpenAI's API
        self.timeout = settings.timeout
        key = key_in(settings.api_key_env, "api_key_env") if settings.api_key_env else ""
        self._mask = Mask(key, *proxy_passwords())
        try:
            # A transport of our own keeps the proxy variables out.
            direct = httpx2.AsyncHTTPTransport() if is_local(self.url) else None
            http = openai.DefaultAsyncHttpxClient(transport=direct)
            self._client = openai.AsyncOpenAI(
                base_url=settings.url, api_key="-", timeout=None, max_retries=0, http_client=http
            )
        except (ValueError, ImportError, httpx2.InvalidURL) as error:
            raise InputError(f"Cannot use {self.url}: {self._quoted(str(error))}") from None
        # The client would add facts of this machine, and credentials that are meant for OpenAI.
        self._headers: dict[str, Any] = {
            **dict.fromkeys(self._client.default_headers, openai.omit),
            "Content-Type": "application/json",
            "Authorization": f"Bearer {key}" if key else openai.omit,
        }
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def call(
        self, path: str, body: dict[str, Any] | None, cancelled: threading.Event, seconds: float
    ) -> Any:
        """Return the JSON answer to a GET, or a POST of `body`, or raise `Failure`.

        A request may take `seconds`. A server that asks for time gets `timeout` in all.
        """
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                return self._once(path, body, cancelled, seconds)
            except RequestFailure as failure:
                if failure.wait is None or time.monotonic() + failure.wait > deadline:
                    raise
                if cancelled.wait(failure.wait):
                    raise Cancelled from None

    def close(self) -> None:
        async def end() -> None:
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await self._client.close()

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _once(
        self, path: str, body: dict[str, Any] | None, cancelled: threading.Event, seconds: float
    ) -> Any:
        if self._loop.is_closed():
            raise Cancelled
        future = asyncio.run_coroutine_threadsafe(self._send(path, body, seconds), self._loop)
        while not wait([future], POLL).done:
            if cancelled.is_set() or future.cancelled() or self._loop.is_closed():
                with suppress(RuntimeError):  # the loop is closed
                    future.cancel()
                raise Cancelled
        try:
            return self._read(future.result())
        except CancelledError:
            raise Cancelled from None

    async def _send(self, path: str, body: Any, seconds: float) -> httpx2.Response:
        options: openai.RequestOptions = {"headers": self._headers}
        try:
            async with asyncio.timeout(seconds):
                if body is None:
                    return await self._client.get(path, cast_to=httpx2.Response, options=options)
                return await self._client.post(
                    path, cast_to=httpx2.Response, content=_encoded(body), options=options
                )
        except openai.APIStatusError as error:
            return error.response
        except (openai.APIError, httpx2.HTTPError) as error:
            raise RequestFailure(self._quoted(str(error.__cause__ or "") or str(error))) from None
        except TimeoutError as error:
            raise Late(f"no whole answer came in {seconds:g} s") from error

    def _read(self, response: httpx2.Response) -> Any:
        value = None
        status = response.status_code
        with suppress(ValueError, RecursionError):
            value = self._mask.in_data(json.loads(response.text))
        error = value.get("error") if isinstance(value, dict) else None
        if response.is_success and not error:
            return value
        if response.is_success and isinstance(error, dict) and isinstance(error.get("code"), int):
            status = error["code"]
        said = self._quoted(_words(error or value) or response.text)
        asked = _retry_after(response.headers.get("Retry-After", ""))
        if asked is None and status == 503 and re.search(r"(?i)\bloading\b", said):
            asked = LOADING_PAUSE
        raise RequestFailure(
            f"{said} (status {status})", status, asked if status in TRANSIENT else None
        )

    def _quoted(self, text: str) -> str:
        """Return the start of a server's words, without secrets, since they are stored."""
        return " ".join(self._mask.in_error(text).split())[:500]


def _encoded(body: Any) -> bytes:
    return json.dumps(body, ensure_ascii=False).encode(errors="replace")  # of lone surrogates


def _words(error: Any) -> str:
    if isinstance(error, dict):
        error = error.get("message") or error.get("detail")
    return str(error or "")


def _retry_after(header: str) -> float | None:
    """Return the seconds in a `Retry-After` header, which holds a number or a date."""
    with suppress(ValueError):
        return max(POLL, float(header))
    with suppress(ValueError):
        return max(POLL, parsedate_to_datetime(header).timestamp() - time.time())
    return None
