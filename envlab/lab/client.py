"""A front end's hold on a session: through the process that owns it, started if there is none."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.lab.channel import Gone, call

if TYPE_CHECKING:
    from envlab.lab.recipe import Recipe

QUIT_SECONDS = 1.2


class Client:
    def __init__(self, path: Path, recipe: "Recipe | None" = None) -> None:
        self.path, self.recipe = expanded(path).resolve(), recipe
        self.process: subprocess.Popen[str] | None = None

    @property
    def attached(self) -> bool:
        """Whether the session belongs to a run that somebody else started."""
        return self.process is None

    def __call__(self, command: str, *args: Any) -> Any:
        return call(self.path, command, *args)

    def connect(self) -> None:
        self._stop()
        with suppress(Gone):
            self("status")
            return
        with tempfile.TemporaryFile("w+", errors="replace") as log:  # keeps logs off the screen
            self.process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "envlab.lab.owner"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
            assert process.stdin and process.stdout
            opening = [str(self.path), self.recipe and self.recipe.model_dump()]
            print(json.dumps(opening), file=process.stdin, flush=True)
            if "ready\n" not in process.stdout:
                self._stop()
                log.seek(0)
                raise InputError(log.read().strip().rpartition("\n")[2] or "It did not open.")

    def close(self) -> None:
        if self.attached:
            with suppress(Gone):
                self("leave")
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


def query(path: Path, sql: str) -> list[dict[str, Any]]:
    """Read-only SQL on a session, whether or not a run holds it."""
    from envlab.store.database import Busy, Database

    deadline = time.monotonic() + 5  # an owner holds the file for a moment before it listens
    while True:
        with suppress(Gone):
            return list(call(path, "query", sql))
        try:
            with closing(Database(expanded(path), read_only=True)) as db:
                return db.query(sql)
        except Busy:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
