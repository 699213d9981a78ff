"""A locked-down container whose main process answers each line of input with a line."""

import math
import socket
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from docker.types import LogConfig, Mount, Ulimit

from envlab.core.cancellation import POLL, raise_if_cancelled
from envlab.core.errors import BenchmarkError, InputError
from envlab.runtime import engine, ownership
from envlab.runtime.settings import Limits

FRAME = struct.Struct(">BxxxL")  # Docker's header: which stream, and how many bytes
STDOUT = 1
PERIOD = 100_000  # microseconds over which the CPU quota counts


@dataclass(frozen=True)
class Manner:
    """How a container differs from the most locked-down one."""

    user: str | None = "0"  # with None, the image's
    mounts: Mapping[str, Path] = field(default_factory=dict)  # read-only, by their place in it
    hostname: str | None = None
    capabilities: Sequence[str] = ()
    keeps_entrypoint: bool = False
    beside: str | None = None  # the id of a container whose network and volumes it shares


class Container:
    def __init__(self, image: str, command: list[str], limits: Limits, manner: Manner) -> None:
        self.errors = b""
        try:
            with engine.blamed(), ExitStack() as undo:
                ownership.take_over()
                self.client = undo.enter_context(closing(engine.client()))
                self.id = self._create(image, command, limits, manner)
                undo.callback(self._remove)
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                attached = self.client.api.attach_socket(self.id, streams)
                self.response = attached._response  # the SDK offers no other way to close it
                self.socket: socket.socket = getattr(attached, "_sock", attached)
                self.client.api.start(self.id)
                undo.pop_all()
        except InputError as error:  # the engine answered when the run began
            raise BenchmarkError(str(error)) from error

    def ask(self, line: bytes, seconds: float) -> bytes:
        """Send a line and return the answer, or raise `BenchmarkError` at the deadline.

        After that or `Cancelled`, the container is in the middle of its answer: close it.
        """
        deadline = time.monotonic() + seconds
        reply = bytearray()
        try:
            self.socket.settimeout(seconds)
            self.socket.sendall(line)
            while not reply.endswith(b"\n"):
                stream, size = FRAME.unpack(receive(self.socket, FRAME.size, deadline))
                payload = receive(self.socket, size, deadline)
                if stream == STDOUT:
                    reply += payload
                else:
                    self.errors = (self.errors + payload)[-300:]
        except TimeoutError as error:
            raise BenchmarkError(f"The container passed its deadline of {seconds:g} s.") from error
        except (OSError, ValueError) as error:  # the stream broke, ended or closed
            last = self.errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise BenchmarkError(f"The container or its engine died. {last}".strip()) from error
        return bytes(reply)

    def close(self) -> None:
        """Remove the container. From another thread, this ends a call to `ask`."""
        self._remove()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        for held in (self.response, self.socket, self.client):
            held.close()

    def _create(self, image: str, command: list[str], limits: Limits, manner: Manner) -> str:
        threads = str(math.ceil(limits.cpus))
        file_size = limits.file_mb * 2**20
        network = "default" if limits.network else "none"
        mounts = manner.mounts
        host = self.client.api.create_host_config(
            auto_remove=True,  # its input ends with its owner, and it ends with its input
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            network_mode=f"container:{manner.beside}" if manner.beside else network,
            volumes_from=[manner.beside] if manner.beside else None,
            cap_add=list(manner.capabilities),
            mem_limit=f"{limits.memory_mb}m",
            memswap_limit=f"{limits.memory_mb}m",
            cpu_period=PERIOD,
            cpu_quota=round(limits.cpus * PERIOD),
            pids_limit=limits.processes,
            ulimits=[Ulimit(name="fsize", soft=file_size, hard=file_size)],
            log_config=LogConfig(type="none"),
            init=False,
            mounts=[Mount(at, str(path), "bind", read_only=True) for at, path in mounts.items()],
        )
        created = self.client.api.create_container(
            image,
            command=command if manner.keeps_entrypoint else None,
            entrypoint=None if manner.keeps_entrypoint else command,
            user=manner.user,
            hostname=manner.hostname,
            stdin_open=True,
            environment={"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads},
            labels=ownership.labels(),
            host_config=host,
            use_config_proxy=limits.network,
        )
        return str(created["Id"])

    def _remove(self) -> None:
        self.client.api.timeout = ownership.PATIENCE
        with suppress(*engine.FAILURES):
            self.client.api.remove_container(self.id, force=True, v=True)


def receive(stream: socket.socket, size: int, deadline: float) -> bytes:
    """Return so many bytes, or raise `TimeoutError`, `Cancelled` or `ConnectionError`."""
    received = bytearray()
    stream.settimeout(POLL)
    while len(received) < size:
        raise_if_cancelled()
        if time.monotonic() > deadline:
            raise TimeoutError
        try:
            chunk = stream.recv(size - len(received))
        except TimeoutError:
            continue
        if not chunk:
            raise ConnectionError
        received += chunk
    return bytes(received)
