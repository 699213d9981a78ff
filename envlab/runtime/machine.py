"""A container that runs as its image says, in which each command is an `exec`.

Unlike a `Shell`, it needs no Python, has users, and keeps what a command leaves running.
"""

import io
import math
import shlex
import socket
import tarfile
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from docker.errors import NotFound

from envlab.core.errors import BenchmarkError
from envlab.runtime import engine
from envlab.runtime.container import FRAME, Container, Manner, receive
from envlab.runtime.settings import Limits
from envlab.runtime.shell import HOSTNAME, KILLED, SLACK, CommandResult, command_result
from envlab.runtime.supervisor import FLOOD, Output

# What root needs to install packages, change owners and run services inside its container.
CAPABILITIES = (
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL"),
    *("NET_BIND_SERVICE", "SETGID", "SETUID"),
)
WAITING = ["sh", "-c", "exec cat >/dev/null"]  # it ends with its input, and that with its owner
MOST_COPIED = 2**30  # bytes of a file or a folder


@dataclass(frozen=True)
class Login:
    """How a command is run. What is None is as the image has it."""

    user: str | None = None
    folder: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


ROOT = Login("0")


class Machine:
    """The image needs `sh`, `bash` and `timeout`."""

    def __init__(self, image: str, limits: Limits, *, beside: "Machine | None" = None) -> None:
        """A machine `beside` another shares its network and its volumes, and runs no entrypoint."""
        self.limits = limits
        manner = Manner(
            user=None,
            hostname=None if beside else HOSTNAME,
            capabilities=CAPABILITIES,
            keeps_entrypoint=not beside,
            beside=beside._container.id if beside else None,
        )
        self._container: Container = Container(image, WAITING, limits, manner)
        self._api = self._container.client.api
        self._copies: list[str] = []  # images

    def run(self, command: str, login: Login, seconds: float, keep: int) -> CommandResult:
        """Run a line of bash. It is killed at the time limit, and `keep` bytes are kept."""
        whole = math.ceil(seconds)
        argv = ["timeout", "-s", "KILL", str(whole), "bash", "-c", command]
        output = Output(keep)
        began = time.monotonic()
        with engine.blamed():
            made = self._api.exec_create(
                self._container.id,
                argv,
                user=login.user or "",
                workdir=login.folder,
                environment=dict(login.variables),
            )
            is_flooded = self._read(made["Id"], output, began + whole + SLACK)
            code = self._api.exec_inspect(made["Id"])["ExitCode"]
        is_late = code in (124, KILLED) and time.monotonic() - began >= whole
        stopped = "output" if is_flooded else "time" if is_late else ""
        kept = bytes(output.kept)
        code = KILLED if code is None else code
        return command_result(code, kept, output.dropped, stopped, whole, self.limits)

    def check(self, command: str) -> None:
        """Run a command of envlab's own as root, or raise `BenchmarkError`."""
        result = self.run(command, ROOT, SLACK, keep=600)
        if result.code:
            raise BenchmarkError(f"Cannot prepare the container: {result.text.strip()}")

    def put(self, folder: Path, place: str) -> None:
        """Copy a folder of this machine to a place in the container."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(folder.resolve(), place.lstrip("/"), filter=_as_roots)
        with engine.blamed():
            self._api.put_archive(self._container.id, "/", packed.getvalue())

    def read(self, path: str) -> bytes | None:
        """Return a small file of the container, or None if there is none."""
        result = self.run(f"cat {path}", ROOT, SLACK, keep=2**16)
        return result.output if result.complete and not result.code else None

    def copy_to(self, other: "Machine", path: str) -> None:
        """Copy a file or a folder to the same place in another container, if it is there."""
        packed = bytearray()
        with engine.blamed(), suppress(NotFound):
            chunks, _ = self._api.get_archive(self._container.id, path)
            for chunk in chunks:
                packed += chunk
                if len(packed) > MOST_COPIED:
                    raise BenchmarkError(f"{path} is over {MOST_COPIED // 2**20} MB.")
        if packed:
            parent = str(PurePosixPath(path).parent)
            other.check(f"mkdir -p {shlex.quote(parent)}")
            with engine.blamed():
                self._api.put_archive(other._container.id, parent, bytes(packed))

    def twin(self) -> "Machine":
        """Return a container with a copy of its files, which none of its processes can reach."""
        with engine.blamed():
            image = str(self._api.commit(self._container.id)["Id"])
        self._copies.append(image)
        return Machine(image, self.limits, beside=self)

    def close(self) -> None:
        for image in self._copies:
            with suppress(*engine.FAILURES):  # one that is in use goes when the process ends
                self._api.remove_image(image, noprune=True, force=True)
        self._container.close()

    def _read(self, command: str, output: Output, deadline: float) -> bool:
        """Collect a command's output until it ends, and return whether it was too much."""
        attached = self._api.exec_start(command, socket=True)
        stream: socket.socket = getattr(attached, "_sock", attached)
        with closing(attached._response), closing(stream):
            try:
                while output.dropped <= FLOOD:
                    _, size = FRAME.unpack(receive(stream, FRAME.size, deadline))
                    output.add(receive(stream, size, deadline))
            except TimeoutError as error:
                raise BenchmarkError("A command of the container could not be ended.") from error
            except ConnectionError:
                return False
        return True


def _as_roots(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="root", gname="root", deep=False)
