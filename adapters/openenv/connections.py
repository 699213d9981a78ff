"""Ways to reach an OpenEnv server: at a URL that adapters share, or in a container of one's own."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakValueDictionary

from websockets.exceptions import WebSocketException

from envlab.core.errors import BenchmarkError
from envlab.core.hosts import is_local
from envlab.runtime import engine
from envlab.runtime.container import Container, Manner
from envlab.runtime.settings import Limits

from . import client
from .client import Client

FAILURES = (OSError, ValueError, HTTPException, WebSocketException)


class Connection(Protocol):
    def request(self, path: str, body: Any = None) -> Any: ...
    def close(self) -> None: ...


class Relay:
    """An image's own server, in a container that needs no network and publishes no port."""

    def __init__(
        self, image: str, limits: Limits, variables: dict[str, str], port: int, seconds: float
    ) -> None:
        with closing(engine.client()) as docker, engine.blamed():
            config = docker.api.inspect_image(image)["Config"]
        server = [*(config.get("Entrypoint") or ()), *(config.get("Cmd") or ())]
        if not server:
            raise BenchmarkError(f"The image {image} has no command that starts a server.")
        program = Path(client.__file__).read_text(encoding="utf-8")
        command = ["python3", "-c", program, json.dumps([server, variables, port, seconds])]
        self.seconds = seconds
        self.container = Container(image, command, limits, Manner(config.get("User") or "0"))

    def request(self, path: str, body: Any = None) -> Any:
        line = json.dumps([path, body]).encode() + b"\n"
        return json.loads(self.container.ask(line, self.seconds))

    def close(self) -> None:
        self.container.close()


class Sessions:
    """Keeps this process within a server's limit, by ending the session that has idled longest."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._idle: list[Connection] = []
        self._busy = 0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, connection: Connection) -> Iterator[bool]:
        """Make room for a connection, and yield whether it still has its last turn's session."""
        with self._changed:
            self._changed.wait_for(lambda: self._busy < self.limit)
            if lasted := connection in self._idle:
                self._idle.remove(connection)
            elif self._busy + len(self._idle) == self.limit:
                self._idle.pop(0).close()
            self._busy += 1
        try:
            yield lasted
        finally:
            with self._changed:
                self._busy -= 1
                self._idle.append(connection)
                self._changed.notify()

    def forget(self, connection: Connection) -> None:
        """Close a connection for good."""
        with self._changed:
            self._idle = [other for other in self._idle if other is not connection]
            connection.close()


_shared = WeakValueDictionary[tuple[str, int], Sessions]()
_lock = threading.Lock()


def at_url(url: str, limit: int, seconds: float, key: str) -> tuple[Connection, Sessions]:
    """Return a new connection, and the sessions of all adapters at that URL."""
    connection = Client(url, seconds, local=is_local(url), key=key)
    with _lock:
        return connection, _shared.setdefault((url, limit), Sessions(limit))
