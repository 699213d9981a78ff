"""Steps no deterministic benchmark twice: answers from a cache, and goes to it on a miss."""

import hashlib
import pickle
import threading
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache

from envlab.core import wire
from envlab.core.records import About
from envlab.runtime.proxy import Proxy

MAX_BYTES = 16 * 2**20
MOVES = ("reset", "step", "from_state")
# Taken after every move, since coming back for one later would mean playing the path again.
LOOKS = ("observe", "get_env_state", "admissible", "save_state")


class Answers:
    """What one benchmark answered, by the path of calls that led there."""

    def __init__(self) -> None:
        self._cache: LRUCache[bytes, tuple[Any, int]] = LRUCache(MAX_BYTES, lambda entry: entry[1])
        self._lock = threading.Lock()
        self._asking = [threading.Lock() for _ in range(64)]

    def get(self, key: bytes, ask: Callable[[], Any]) -> Any:
        """Return the cached answer, or else ask once and keep a copy."""
        with self._asking[key[0] % 64]:  # rollouts that arrive together ask once
            with self._lock:
                entry = self._cache.get(key)
            if entry is None:
                # Copied, since an adapter may go on changing what it handed out.
                data = pickle.dumps(ask())
                entry = (pickle.loads(data), min(MAX_BYTES, 300 + 8 * len(data)))
                with self._lock:
                    self._cache[key] = entry
            return entry[0]


class Memo(Proxy):
    def __init__(self, about: About, answers: Answers, borrow: Callable[[], Proxy]) -> None:
        self.about = about
        self.answers = answers
        self.borrow = borrow
        self.real: Proxy | None = None
        self.path = self.real_path = b""
        self.looks: dict[str, Any] = {}

    def call(self, method: str, *args: Any) -> Any:
        if method in LOOKS:
            return self.looks[method]
        origin = b"" if method in ("reset", "from_state", "tools") else self.path
        key = hashlib.blake2b(origin + wire.encode([method, args]), digest_size=16).digest()
        value, looks = self.answers.get(key, lambda: self._ask(key, origin, method, args))
        if method in MOVES:
            self.path = key
            self.looks = looks
        return value

    def _ask(self, key: bytes, origin: bytes, method: str, args: Any) -> tuple[Any, dict[str, Any]]:
        self.real = real = self.real or self.borrow()
        if origin and origin != self.real_path:
            real.from_state(self.looks["save_state"])
            self.real_path = origin
        value = real.call(method, *args)
        if method not in MOVES:
            return value, {}
        self.real_path = key
        return value, {look: real.call(look) for look in LOOKS}
