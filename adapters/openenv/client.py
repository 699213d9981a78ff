"""One connection to an OpenEnv server. It also runs inside images, so it imports no envlab.

As a program it starts a server, and relays one request to it for each line of input.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

SESSION = "/ws"
MAX_BYTES = 100 * 2**20
UNSUPPORTED = (404, 405, 501)


class Client:
    def __init__(self, url: str, seconds: float, *, local: bool, key: str = "") -> None:
        self.url = url
        self.seconds = seconds
        self.local = local  # so no proxy
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.socket: Any = None
        self._held = ExitStack()

    def request(self, path: str, body: Any = None) -> Any:
        """Return the answer to a message or an HTTP request, or None if there is no such path."""
        if path == SESSION:
            return self._message(body)
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, {"Content-Type": "application/json"})
        for name, value in self.headers.items():
            request.add_unredirected_header(name, value)
        opener = build_opener(ProxyHandler({} if self.local else None))
        try:
            with opener.open(request, timeout=self.seconds) as reply:
                return json.loads(reply.read(MAX_BYTES))
        except HTTPError as error:
            if error.code in UNSUPPORTED:
                return None
            raise

    def close(self) -> None:
        """End the session. The server hangs up only once it has room for another."""
        if socket := self.socket:
            self.socket = None
            with suppress(ConnectionClosed, TimeoutError):
                socket.send(json.dumps({"type": "close"}))
                socket.recv(1)
            self._held.close()

    def _message(self, body: Any) -> Any:
        self.socket = self.socket or self._held.enter_context(
            connect(
                self.url.replace("http", "ws", 1) + SESSION,
                additional_headers=self.headers,
                proxy=None if self.local else True,
                max_size=MAX_BYTES,
                open_timeout=self.seconds,
                ping_interval=None,  # a server may be too busy to answer, and `seconds` bounds that
                close_timeout=1,
            )
        )
        with suppress(ConnectionClosed):  # a full server says so, and hangs up
            self.socket.send(json.dumps(body))
        return json.loads(self.socket.recv(self.seconds))


def relay(command: list[str], variables: dict[str, str], port: int, seconds: float) -> None:
    """Start a server, wait until it is up, and answer each line with a line."""
    quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr}
    server = subprocess.Popen(command, env={**os.environ, **variables}, **quiet)
    client = Client(f"http://127.0.0.1:{port}", seconds, local=True)
    while server.poll() is None:
        with suppress(OSError):
            client.request("/health")
            break
        time.sleep(0.1)
    else:
        sys.exit(1)  # its own last words say why
    for line in sys.stdin:
        print(json.dumps(client.request(*json.loads(line))), flush=True)


if __name__ == "__main__":
    relay(*json.loads(sys.argv[1]))
