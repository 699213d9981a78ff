"""Calls to the process that owns a session, over a socket that only its user can reach."""

import hashlib
import json
import os
import socket
import socketserver
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from envlab.core.errors import EnvlabError, InputError
from envlab.core.paths import expanded

Handler = Callable[..., Any]  # a command's name, then its arguments


class Gone(EnvlabError):
    """No process owns the session, or it has ended."""


def address(session: Path) -> Path:
    # Not under $TMPDIR or the cache: those differ between shells, and a socket's path is short.
    folder = Path(f"/tmp/envlab-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise InputError(f"{folder} must be a folder that only you can enter. Remove it.")
    return folder / hashlib.sha256(bytes(expanded(session).resolve())).hexdigest()[:24]


@contextmanager
def serving(session: Path, handle: Handler) -> Iterator[None]:
    """Only call this while holding the session's file, which is what makes the address ours."""

    class Connection(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                for line in self.rfile:
                    self.wfile.write(
                        json.dumps(_answer(handle, line), default=str).encode() + b"\n"
                    )

    (path := address(session)).unlink(missing_ok=True)
    server = socketserver.ThreadingUnixStreamServer(str(path), Connection)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        server.shutdown()
        server.server_close()


def call(session: Path, command: str, *args: Any) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(address(session)))
            connection.sendall(json.dumps([command, *args]).encode() + b"\n")
            with connection.makefile("rb") as replies:
                reply = json.loads(replies.readline())
        except (OSError, ValueError) as error:
            raise Gone(f"The process that held {session.name} has ended.") from error
    if "error" in reply:
        raise InputError(reply["error"])
    return reply["value"]


def _answer(handle: Handler, line: bytes) -> dict[str, Any]:
    try:
        return {"value": handle(*json.loads(line))}
    except EnvlabError as error:
        return {"error": str(error)}
    except Exception as error:  # one bad call must not end a night's run
        return {"error": f"{type(error).__name__}: {error}"}
