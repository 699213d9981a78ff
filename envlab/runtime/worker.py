"""An adapter in a process of its own, with a deadline on every call."""

import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
from abc import abstractmethod
from contextlib import suppress
from typing import Any

from envlab.core import wire
from envlab.core.cancellation import POLL, raise_if_cancelled
from envlab.core.errors import BenchmarkError, InputError
from envlab.runtime.proxy import Proxy

GRACE = 1.0  # seconds for a worker to tidy up before it is killed
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Served(Proxy):
    """An adapter behind `envlab.core.serve`. A subclass carries the lines."""

    @abstractmethod
    def ask(self, method: str, line: bytes) -> bytes: ...

    def create(self, address: str, data: str | None, options: dict[str, Any]) -> None:
        try:
            self.call("create", address, data, options)
            self.about = self.call("about")
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *args: Any) -> Any:
        reply = wire.decode(self.ask(method, wire.encode([method, args])))
        if "error" in reply:
            raise (InputError if reply["input"] else BenchmarkError)(reply["error"])
        return reply["value"]


class Worker(Served):
    def __init__(
        self, address: str, data: str | None, options: dict[str, Any], seconds: float, shared: str
    ) -> None:
        """`shared` is a scratch folder that the workers of one pool have in common."""
        self.seconds = seconds
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "envlab.core.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            start_new_session=True,  # so that its own children end with it
            env={**os.environ, **ONE_THREAD, "ENVLAB_SHARED": shared},
        )
        self.create(address, data, options)

    def ask(self, method: str, line: bytes) -> bytes:
        assert self.process.stdin and self.process.stdout
        late = threading.Event()

        def expire() -> None:
            late.set()
            self._kill()

        timer = threading.Timer(self.seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            self.process.stdin.write(line)
            self.process.stdin.flush()
            answering = select.poll()
            answering.register(self.process.stdout, select.POLLIN)
            while not answering.poll(POLL * 1000) and not late.is_set():
                raise_if_cancelled()
            reply = self.process.stdout.readline()
        except (OSError, ValueError):  # the pipe broke or was closed
            reply = b""
        finally:
            timer.cancel()
        if late.is_set():
            raise BenchmarkError(f"{method}() passed its deadline of {self.seconds:g} s.")
        if not reply.endswith(b"\n"):
            raise BenchmarkError(f"The worker died in {method}(). {self._last_words()}".strip())
        return reply

    def close(self) -> None:
        assert self.process.stdin and self.process.stdout
        with suppress(OSError, subprocess.TimeoutExpired):
            self.process.stdin.close()
            self.process.wait(GRACE)
        self._kill()
        self.process.wait()
        self.process.stdout.close()
        self.log.close()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _last_words(self) -> str:
        if self.log.closed:
            return ""
        self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - 300))
        return self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
