"""Carries messages to a session's owner, over a socket that only its user can reach."""

from __future__ import annotations

import hashlib
import logging
import os
import pickle
import socket
import socketserver
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from envlab.core.errors import EnvlabError, InputError
from envlab.core.log import pointer
from envlab.core.paths import expanded
from envlab.service.messages import Draw, GetRecipe, GetStatus, Leave, Read, ServiceMessage, T

if TYPE_CHECKING:
    from envlab.service.service import SessionService

log = logging.getLogger(__name__)
PROTOCOL = b"3"  # part of the address, so that releases with other messages never meet
ONLY_READS = "A Python program or a score holds this session, so here it can only be read."


class Gone(EnvlabError):
    """No process owns the session, or it has ended."""


def address(session: Path) -> Path:
    """Return the socket's path. Messages are pickled, so its folder must be this user's alone."""
    # Not under $TMPDIR or the cache: those differ between shells, and a socket's path is short.
    folder = Path(f"/tmp/envlab-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise InputError(f"{folder} must be a folder that only you can enter. Remove it.")
    return folder / hashlib.sha256(PROTOCOL + bytes(expanded(session).resolve())).hexdigest()[:24]


@contextmanager
def serving(session: Path, service: SessionService, *, only_reads: bool = False) -> Iterator[None]:
    """Answer messages during the block. Only the process that holds the file may do this."""

    class ClientHandler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(OSError, EOFError):
                message = pickle.load(self.rfile)
                if only_reads and not isinstance(
                    message, Read | GetStatus | GetRecipe | Draw | Leave
                ):
                    self.wfile.write(pickle.dumps(InputError(ONLY_READS)))
                else:
                    self.wfile.write(_answer(message, service))

    (path := address(session)).unlink(missing_ok=True)
    server = socketserver.ThreadingUnixStreamServer(str(path), ClientHandler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        server.shutdown()
        server.server_close()


def send(session: Path, message: ServiceMessage[T]) -> T:
    """Return the owner's answer. Raise `InputError` if it refuses, and `Gone` if there is none."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(address(session)))
            connection.sendall(pickle.dumps(message))
            with connection.makefile("rb") as replies:
                answer = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise Gone(f"The process that held {session.name} has ended.") from error
    if isinstance(answer, InputError):
        raise answer
    return cast(T, answer)


def _answer(message: ServiceMessage[object], service: SessionService) -> bytes:
    try:
        return pickle.dumps(message.handle(service))
    except EnvlabError as error:
        said = str(error)
    except Exception as error:  # one bad message must not end a night's run
        log.exception("%s failed", type(message).__name__)
        said = f"{type(error).__name__}: {error}. {pointer(service.db.path)}"
    return pickle.dumps(InputError(said))
