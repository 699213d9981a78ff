"""Connects to the process that owns a session, and starts one if there is none."""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate

from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.service.channel import Gone, send
from envlab.service.messages import GetStatus, Leave, P, Read, ServiceMessage, T
from envlab.store.database import Busy, Database

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe

QUIT_SECONDS = 1.2


class Client:
    def __init__(self, path: Path, recipe: "Recipe | None" = None) -> None:
        self.path = expanded(path).resolve()
        self.recipe = recipe
        self.process: subprocess.Popen[str] | None = None

    @property
    def attached(self) -> bool:
        """Whether the session belongs to a run that somebody else started."""
        return self.process is None

    def send(self, message: ServiceMessage[T]) -> T:
        """Return the owner's answer to a message."""
        return send(self.path, message)

    def read(
        self, query: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run one of the store's queries: in the owner if there is one, or else on the file."""
        deadline = time.monotonic() + 5  # an owner holds the file for a moment before it listens
        while True:
            with suppress(Gone):
                return self.send(Read(query, *args, **kwargs))
            try:
                with closing(Database(self.path, read_only=True)) as db:
                    return query(db, *args, **kwargs)
            except Busy:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def change(self, message: ServiceMessage[T]) -> T:
        """Send a message to the owner, which is started for the purpose if there is none."""
        self.connect()
        try:
            return self.send(message)
        finally:
            self._stop()

    def connect(self) -> None:
        """Attach to the owner, or start one and wait until it answers."""
        self._stop()
        with suppress(Gone):
            self.send(GetStatus())
            return
        with tempfile.TemporaryFile("w+", errors="replace") as log:  # keeps logs off the screen
            self.process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "envlab.service.owner"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
            assert process.stdin and process.stdout
            opening = pickle.dumps((self.path, self.recipe))  # JSON would lose the recipe's origin
            print(opening.hex(), file=process.stdin, flush=True)
            if "ready\n" not in process.stdout:
                self._stop()
                log.seek(0)
                raise InputError(log.read().strip().rpartition("\n")[2] or "It did not open.")

    def close(self) -> None:
        """Leave an attached run going, or end the owner that `connect` started."""
        if self.attached:
            with suppress(Gone):
                self.send(Leave())
        self._stop()

    def _stop(self) -> None:
        if process := self.process:
            self.process = None
            with process:
                assert process.stdin
                with suppress(OSError, subprocess.TimeoutExpired):
                    process.stdin.close()
                    process.wait(QUIT_SECONDS)
                process.kill()
