"""Commands in a container, over one open stream, which costs less than an `exec` for each."""

import json
import threading
from base64 import b64decode, b64encode
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from envlab.core.errors import BenchmarkError
from envlab.runtime import engine
from envlab.runtime.container import Container, Manner
from envlab.runtime.settings import Limits

SUPERVISOR = Path(__file__).with_name("supervisor.py").read_text(encoding="utf-8")
MOUNTS = Path(__file__).with_name("mounts.py").read_text(encoding="utf-8")
HOSTNAME = "workspace"  # Docker's own differs in each container
SLACK = 60  # seconds beyond a command's own limit before the container counts as stuck
KILLED = 137
WHOLE = 64 * 2**20  # the most that is read of a file, a patch or a test log
CHORE = 600  # seconds for a command of envlab's own
MAX_SNAPSHOTS = 32

_snapshots: deque[str] = deque()
_lock = threading.Lock()


@dataclass(frozen=True)
class CommandResult:
    code: int
    output: bytes  # both streams
    complete: bool  # it ended by itself, and no output was left out
    text: str  # the output for a reader, with what was left out and why it stopped


class Shell:
    """The image needs `python3` and `sh`."""

    def __init__(self, image: str, limits: Limits) -> None:
        self.limits = limits
        self.container = Container(image, python(SUPERVISOR), limits, Manner(hostname=HOSTNAME))
        if kept(image):
            try:
                self.check(python(MOUNTS, "unpack"))
            except BaseException:
                self.close()
                raise

    def run(self, argv: list[str], code: str) -> CommandResult:
        """Give the policy's `code` to an interpreter as its input, within the limits."""
        data = code.encode(errors="replace")
        return self._run(argv, data, self.limits.seconds, self.limits.output)

    def chore(self, argv: list[str], data: bytes = b"", seconds: float = CHORE) -> CommandResult:
        """Run a command of envlab's own, with room for all of its output."""
        return self._run(argv, data, seconds, WHOLE)

    def check(self, argv: list[str], data: bytes = b"") -> bytes:
        """Return the output of a command of envlab's own, or raise `BenchmarkError` if it fails."""
        result = self.chore(argv, data)
        if result.code:
            raise BenchmarkError(f"Cannot prepare the container: {result.text.strip()[-300:]}")
        return result.output

    def write(self, path: str, data: bytes) -> None:
        """Write a file in the container."""
        self.check(["sh", "-c", 'mkdir -p "${0%/*}/" && cat > "$0"', path], data)

    def read(self, path: str) -> bytes | None:
        """Return a file of the container, or None if it cannot be read whole."""
        result = self.chore(["cat", path], seconds=self.limits.seconds + SLACK)
        return result.output if result.complete and not result.code else None

    def snapshot(self) -> str | None:
        """Return an image of the files as they are now, or None if some cannot be saved.

        It lasts for as long as `kept` says.
        """
        if self.chore(python(MOUNTS, "pack")).code:
            self.chore(python(MOUNTS, "discard"))
            return None
        api = self.container.client.api
        with engine.blamed():
            image = str(api.commit(self.container.id, pause=False)["Id"])
        self.check(python(MOUNTS, "discard"))
        with _lock:
            _snapshots.append(image)
            oldest = _snapshots.popleft() if len(_snapshots) > MAX_SNAPSHOTS else None
        if oldest:
            with suppress(*engine.FAILURES):  # one that is in use goes when the process ends
                api.remove_image(oldest, noprune=True)
        return image

    def close(self) -> None:
        self.container.close()

    def _run(self, argv: list[str], data: bytes, seconds: float, keep: int) -> CommandResult:
        request = json.dumps([argv, b64encode(data).decode(), seconds, keep]).encode() + b"\n"
        code, kept, dropped, stopped = json.loads(self.container.ask(request, seconds + SLACK))
        return command_result(code, b64decode(kept), dropped, stopped, seconds, self.limits)


def command_result(
    code: int, output: bytes, dropped: int, stopped: str, seconds: float, limits: Limits
) -> CommandResult:
    """`dropped` bytes are missing from the output's middle, and `stopped` says why it ended."""
    shown = output
    if dropped:
        half = len(output) // 2
        shown = output[:half] + f"\n[{dropped} bytes left out]\n".encode() + output[half:]
    text = shown.decode(errors="replace")
    if stopped == "time":
        text += f"\n[stopped after {seconds:g} s]"
    elif stopped == "output":
        text += "\n[stopped: too much output]"
    elif code == KILLED:
        text += f"\n[killed, probably at the memory limit of {limits.memory_mb} MB]"
    return CommandResult(code, output, not (dropped or stopped), text)


def python(source: str, *arguments: str) -> list[str]:
    """Return the command that runs a script on the image's Python, whatever is installed in it."""
    return ["python3", "-I", "-S", "-c", source, *arguments]


def kept(snapshot: str | None) -> bool:
    """Return whether this process made the snapshot and still has it."""
    with _lock:
        return snapshot in _snapshots
