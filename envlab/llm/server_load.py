"""Sends a server fewer requests at once, after they have filled the cache that they share."""

import re
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from envlab.core.errors import Cancelled
from envlab.llm.connection import POLL, RequestFailure

T = TypeVar("T")
# llama-server's answer to all requests in flight. It refuses a long prompt in other words.
CACHE_FULL = re.compile(r"Context size has been exceeded")


def cache_full(failure: RequestFailure) -> bool:
    """Return whether a request has failed because of the others beside it."""
    return bool(CACHE_FULL.search(str(failure)))


class ServerLoad:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._limit = sys.maxsize
        self._in_flight = 0
        self._changed = threading.Condition()

    def send(self, request: Callable[[], T], cancelled: threading.Event) -> T:
        """Return the answer. The request is repeated as it is, so load changes no reply."""
        while True:
            limit = self._enter(cancelled)
            try:
                return request()
            except RequestFailure as failure:
                if not cache_full(failure) or limit == 1:
                    raise
                with self._changed:
                    halved = max(1, min(limit, self._slots) // 2)
                    self._limit = min(self._limit, halved)
            finally:
                self._leave()

    def _enter(self, cancelled: threading.Event) -> int:
        """Wait for room, and return the limit that this request is sent under."""
        with self._changed:
            while self._in_flight >= self._limit:
                if cancelled.is_set():
                    raise Cancelled
                self._changed.wait(POLL)
            self._in_flight += 1
            return self._limit

    def _leave(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify()
