"""One task's folder: its instruction, its settings, its images and its solution."""

import base64
import gzip
import io
import re
import shlex
import tarfile
import tomllib
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

from envlab.core.errors import InputError
from envlab.harness.files import read_text, validate
from envlab.runtime.images import Image, content_hash

from .config import TaskConfig

CANARY = re.compile(r"\s*((<!--|#).*canary.*)?", re.IGNORECASE)  # a line that no agent is to read
COMPOSE = ("docker-compose.yaml", "docker-compose.yml")
BASH = re.compile(r"#!\s*/(usr/)?bin/(env )?(ba)?sh\s*\n")
LONGEST_COMMAND = 120_000  # bytes. Linux takes no longer argument


@dataclass(frozen=True)
class TaskFolder:
    path: Path

    @cached_property
    def config(self) -> TaskConfig:
        file = self.path / "task.toml"
        try:
            return validate(TaskConfig, tomllib.loads(read_text(file)), file.name)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"task.toml is not valid TOML: {error}.") from error

    @property
    def instruction(self) -> str:
        lines = read_text(self.path / "instruction.md").splitlines()
        return "\n".join(dropwhile(CANARY.fullmatch, lines)).strip()

    @cached_property
    def image(self) -> Image:
        if name := self.config.environment.docker_image:
            return Image(name)
        return Image.with_context(self.path / "environment", f"harbor-{self._slug}")

    @cached_property
    def verifier_image(self) -> Image | None:
        """The image of a separate verifier, if it has one of its own. That holds the tests."""
        verifier = self.config.verifier
        if verifier.environment and verifier.environment.docker_image:
            return Image(verifier.environment.docker_image)
        if verifier.is_separate and (self.path / "tests" / "Dockerfile").is_file():
            return Image.with_context(self.path / "tests", f"harbor-{self._slug}-tests")
        return None

    @property
    def fingerprint(self) -> str:
        return content_hash(self.path)

    def check(self) -> None:
        """Raise `InputError` for a missing part, or for what envlab cannot honour."""
        config = self.config
        unmet = list(config.unmet())
        parts = [f"{folder}/{name}" for folder in ("environment", "tests") for name in COMPOSE]
        unmet += [part for part in parts if (self.path / part).exists()]
        if unmet:
            raise InputError(f"envlab cannot honour {'; '.join(unmet)}.")
        needed = ["instruction.md"]
        if not config.environment.docker_image:
            needed.append("environment/Dockerfile")
        if not (config.verifier.environment and config.verifier.environment.docker_image):
            needed.append("tests/test.sh")
        for part in needed:
            if not (self.path / part).is_file():
                raise InputError(f"It has no {part}.")
        if not self.instruction:
            raise InputError("Its instruction.md is empty.")
        if (script := self.path / "tests" / "test.sh").is_file() and b"\r\n" in script.read_bytes():
            raise InputError("Its tests/test.sh has Windows line ends, which a shell cannot run.")

    def solution(self) -> str | None:
        """Return one command that does what `solution/solve.sh` does, if it has room."""
        folder = self.path / "solution"
        if not (script := folder / "solve.sh").is_file():
            return None
        command = read_text(script)
        stands_alone = list(folder.iterdir()) == [script] and "/solution" not in command
        if not stands_alone or (command.startswith("#!") and not BASH.match(command)):
            command = _unpacking(folder)
        variables = self.config.solution.variables.items()
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables)
        return exports + command if len((exports + command).encode()) <= LONGEST_COMMAND else None

    @property
    def _slug(self) -> str:
        return "-".join(re.findall(r"[a-z0-9]+", self.path.name.lower()))[:60].strip("-") or "task"


def _unpacking(folder: Path) -> str:
    """Return a command that unpacks a solution's files, if it may where Harbor does."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(folder.resolve(), ".", filter=_timeless)
    text = base64.b64encode(gzip.compress(packed.getvalue(), mtime=0)).decode()
    return (
        "place=/solution; mkdir -p $place 2>/dev/null || place=$(mktemp -d)\n"
        f"echo {text} | base64 -d | tar -xzmo -C $place\n"
        "chmod +x $place/solve.sh && $place/solve.sh"
    )


def _timeless(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)
