"""The lab on a large session, in a real pseudo-terminal, from key press to the finished screen."""

import fcntl
import os
import pty
import random
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from envlab.core.errors import EnvlabError
from envlab.llm import files
from envlab.recipe.loading import load_recipe
from envlab.service.channel import send
from envlab.service.messages import GetStatus, SetPace
from envlab.service.status import Pace
from envlab.session.session import OpenSession
from envlab.store import synthetic

ANSWER = 10  # seconds that a key may take
# Seconds without output, after which a key has been answered in full. While rollouts run, the lab
# draws four times a second of its own accord.
QUIET = 0.4
QUIET_BUSY = 0.12
LONGEST_PAUSE = 0.6  # seconds before a key while rollouts run, so that keys meet those drawings
# Through the tasks, the list of episodes, an episode's steps and its prompts.
TOUR = [*"jjjjjkkk5jjjjj]jj[jj\rjjjjjjpjjjp", *"5jjj\rjjjj2jjjj"]


def run(
    data: Path | None,
    say: Callable[[str], None],
    steps: int = 1_000_000,
    model: str = "smollm2-360m",
) -> dict[str, float]:
    """Measure the lab on a session of this many steps, and on a tenth of them."""
    files.locate(model)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            _measure(Path(folder, f"{n}.duckdb"), n, model, say) for n in (steps // 10, steps)
        )
    return large | {f"{name}_growth": large[name] / small[name] for name in large}


def _measure(path: Path, steps: int, model: str, say: Callable[[str], None]) -> dict[str, float]:
    say(f"{steps:,} steps")
    recipe = load_recipe("demo", [f"tasks.limit={synthetic.TASKS}", f"policy.model={model}"])
    with OpenSession(path, recipe) as session:
        synthetic.fill(session.db, steps)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    env = {**os.environ, "TERM": "xterm-256color", "XDG_STATE_HOME": str(path.parent)}
    command = [sys.executable, "-P", "-m", "envlab", "open", str(path)]
    began = time.monotonic()
    with subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, env=env
    ) as lab:
        try:
            _await(screen, b"Next:")
            opened = time.monotonic() - began
            os.write(screen, b"2")
            _await(screen, b"Objective")
            _settle(screen, QUIET)
            idle = [_press(screen, key, QUIET) for key in TOUR * 2]
            family = [process := psutil.Process(lab.pid), *process.children(recursive=True)]
            memory = sum(member.memory_info().rss for member in family) / 10**6
            send(path, SetPace(pace=Pace.RUN))
            while not send(path, GetStatus()).speed:
                _settle(screen, QUIET_BUSY)
            rng = random.Random(0)
            busy = []
            for key in TOUR * 2:
                _pause(screen, rng.uniform(0, LONGEST_PAUSE))
                busy.append(_press(screen, key, QUIET_BUSY))
            began = time.monotonic()
            os.write(screen, b"q")
            while lab.poll() is None:
                _read(screen, 0.01)
            left = time.monotonic() - began
        finally:
            lab.kill()
            os.close(screen)
            os.close(terminal)
    return {
        "open_s": opened,
        "key_p95_ms": _p95(idle),
        "key_p95_busy_ms": _p95(busy),
        "rss_mb": memory,
        "quit_s": left,
    }


def _press(screen: int, key: str, quiet: float) -> float:
    """Press a key, and return the milliseconds until the last byte of its answer."""
    began = time.monotonic()
    os.write(screen, key.encode())
    if not _read(screen, ANSWER):
        raise EnvlabError(f"The lab did not answer the key {key!r} in {ANSWER} s.")
    return 1000 * (_settle(screen, quiet) - began)


def _pause(screen: int, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        _read(screen, left)


def _settle(screen: int, quiet: float) -> float:
    """Read until the screen is quiet, and return when it last changed."""
    changed = time.monotonic()
    while _read(screen, quiet):
        changed = time.monotonic()
    return changed


def _await(screen: int, text: bytes) -> None:
    seen = b""
    while text not in seen:
        if not (more := _read(screen, 60)):
            raise EnvlabError(f"The lab did not open: {seen[-300:].decode(errors='replace')}")
        seen += more


def _read(screen: int, seconds: float) -> bytes:
    return os.read(screen, 2**20) if select.select([screen], [], [], seconds)[0] else b""


def _p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]
