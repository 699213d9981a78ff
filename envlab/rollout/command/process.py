"""A user's program in a process group of its own, with its output in files."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO

from envlab.core.credentials import Mask
from envlab.core.errors import ModelError

TAIL = 2**16  # bytes at the end of its output, that are read
MOST_OUTPUT = 2**28  # bytes, after which it is ended
SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)  # in a variable's name


class AgentProcess:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._mask = Mask(*(value for name, value in variables.items() if SECRET.search(name)))
        with ExitStack() as files:
            self._output = files.enter_context(tempfile.TemporaryFile())
            self._errors = files.enter_context(tempfile.TemporaryFile())
            try:
                self._process = subprocess.Popen(
                    command,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._errors,
                    start_new_session=True,
                )
            except OSError as error:
                raise ModelError(f"The program did not start: {error.strerror}.") from error
            self._files = files.pop_all()

    @property
    def has_ended(self) -> bool:
        """Raises `ModelError` if it fills the disk with its output."""
        if _size(self._output) + _size(self._errors) > MOST_OUTPUT:
            raise ModelError(f"The program printed over {MOST_OUTPUT // 2**20} MB, and was ended.")
        return self._process.poll() is not None

    def last_line(self) -> str:
        """Return what it printed last, or raise `ModelError` if it has failed."""
        if code := self._process.returncode:
            said = self._mask.in_data(_last_line(self._errors))[:300]
            raise ModelError(f"The program ended with the code {code}. {said}".strip())
        return str(self._mask.in_data(_last_line(self._output)))

    def end(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # all of the group have ended
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._files.close()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(0, _size(file) - TAIL))
    return file.read().decode(errors="replace").strip().rpartition("\n")[2].strip()
