"""Process 1 of a `Shell`'s container: runs one command for each JSON line of input.

It runs on the image's own Python, so it keeps to the standard library of Python 3.7.
"""

from __future__ import annotations

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path

FLOOD = 32 * 2**20  # bytes beyond those kept, after which a command is stopped
PR_SET_DUMPABLE = 4


class Output:
    """The two ends of a stream, `keep` bytes in all."""

    def __init__(self, keep: int) -> None:
        self.keep = keep
        self.kept = bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        self.kept += chunk
        extra = max(0, len(self.kept) - self.keep)
        del self.kept[self.keep // 2 : self.keep // 2 + extra]
        self.dropped += extra


def run(argv: list[str], data: bytes, seconds: float, output: Output, wake: int) -> tuple[int, str]:
    """Return the exit code, and why the command was stopped if it was."""
    (source, feed) = os.pipe()
    (drain, sink) = os.pipe()
    with os.fdopen(feed, "wb", 0) as feeding, os.fdopen(drain, "rb", 0) as draining:
        os.set_blocking(feed, False)
        try:
            process = subprocess.Popen(
                argv, stdin=source, stdout=sink, stderr=sink, preexec_fn=volunteer
            )
            deadline = time.monotonic() + seconds
            pending = memoryview(data)
            stopped = ""
            while process.poll() is None and not stopped:
                if not pending:
                    feeding.close()
                left = max(0, deadline - time.monotonic())
                writing = [feed] if pending else []
                ready, free, _ = select.select([0, wake, drain], writing, [], left)
                if 0 in ready:  # nothing is sent during a command, so the owner has gone
                    sys.exit()
                if wake in ready:
                    os.read(wake, 4096)
                if drain in ready:
                    output.add(os.read(drain, 2**16))
                if free:
                    pending = pending[os.write(feed, pending) :]
                stopped = "time" if not left else "output" if output.dropped > FLOOD else ""
            code = 137 if process.poll() is None else process.returncode
        except (OSError, subprocess.SubprocessError) as error:  # an earlier command broke the image
            output.add(str(error).encode())
            code = 127
            stopped = ""
        end_everything()
        os.close(source)
        os.close(sink)
        output.add(draining.read())
    return (128 - code if code < 0 else code), stopped


def volunteer() -> None:
    """Make the kernel kill the command, not its supervisor, when memory runs out."""
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1)
    Path("/proc/self/oom_score_adj").write_text("1000")


def end_everything() -> None:
    """Kill every other process, so that the files are the container's whole state."""
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def main() -> None:
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)  # closes /proc/1/fd to the commands
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # which process 1 is immune to
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for line in sys.stdin.buffer:
        argv, data, seconds, keep = json.loads(line)
        output = Output(keep)
        code, stopped = run(argv, b64decode(data), seconds, output, wake)
        reply = [code, b64encode(output.kept).decode(), output.dropped, stopped]
        print(json.dumps(reply), flush=True)


if os.getpid() == 1 and __name__ == "__main__":  # anywhere else it would kill the user's processes
    main()
