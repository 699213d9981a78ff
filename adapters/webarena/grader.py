"""WebArena Verified's own grader, in an environment of its own: it pins its dependencies."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from envlab.core.errors import BenchmarkError, InputError
from envlab.core.records import Evaluation
from envlab.harness.files import read_json

from .dataset import FILE

RELEASE = "webarena-verified==1.2.3"


def home() -> Path:
    return user_cache_path("envlab") / "graders" / RELEASE.replace("==", "-")


def install() -> Path:
    """Make the grader's environment unless it is whole, and give the task file that it ships."""
    home().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home()}.lock"):
        if not (home() / "installed").exists():
            _run(sys.executable, "-m", "venv", "--clear", home())
            _run(home() / "bin" / "python", "-I", "-m", "pip", "install", "--quiet", RELEASE)
            (home() / "installed").touch()
    return next(home().rglob(FILE))


def python() -> Path:
    """Return the grader's interpreter, or raise `InputError` if it is not installed."""
    if not (home() / "installed").exists():
        raise InputError("WebArena's grader is not installed. Run `envlab data pull webarena`.")
    return home() / "bin" / "python"


class Grader:
    def __init__(self, tasks: Path, urls: dict[str, str], scratch: Path) -> None:
        # The grader reads files in the locale's encoding, so it gets its tasks as ASCII.
        (scratch / FILE).write_text(json.dumps(read_json(tasks)))
        config = {
            "test_data_file": str(scratch / FILE),
            "environments": {name: {"urls": [url]} for name, url in urls.items()},
        }
        script = Path(__file__).with_name("serve.py")
        self.log = scratch / "grader.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [python(), "-I", "-X", "utf8", script, json.dumps(config)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def grade(self, task: int, answer: str, traffic: Path) -> Evaluation:
        """Grade an answer, with the traffic that led to it."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):  # the log says why
            self.process.stdin.write(json.dumps([task, answer, str(traffic)]).encode() + b"\n")
            self.process.stdin.flush()
        if not (line := self.process.stdout.readline()):
            raise BenchmarkError(f"The grader died. {_last_line(self.log.read_bytes())}")
        result = json.loads(line)
        if result["error"]:
            raise BenchmarkError(f"The grader failed. {result['error']}")
        return Evaluation(result["score"] == 1, result["score"], {"checks": result["checks"]})

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        said = _last_line(done.stdout + done.stderr)
        raise InputError(f"Cannot install {RELEASE}: {said} It needs venv, pip and a network.")


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]
