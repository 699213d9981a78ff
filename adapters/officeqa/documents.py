"""The parsed bulletins. Names are looked up in a list, so no path leads anywhere else."""

import fnmatch
import json
import re
import subprocess
import sys
from pathlib import Path, PurePosixPath

from envlab.core.errors import BenchmarkError, InputError

PLACES = ("treasury_bulletins_parsed/transformed", "transformed")
MAX_NAMES = 100
MAX_OUTPUT = 8000


class Refusal(Exception):
    """Why a tool did nothing, for the policy to read."""


class Documents:
    def __init__(self, data: Path, seconds: float) -> None:
        self.folder = next((data / p for p in PLACES if (data / p).is_dir()), data / PLACES[0])
        self.paths = {p.name: p for p in sorted(self.folder.glob("*.txt")) if p.is_file()}
        self.seconds = seconds
        self.search: subprocess.Popen[bytes] | None = None

    def require(self, names: list[str]) -> None:
        """Raise `InputError` if one of a task's documents is missing."""
        if lacking := [name for name in names if name not in self.paths]:
            raise InputError(f"It needs the parsed bulletin {lacking[0]}, in {self.folder}.")

    def contents(self, names: list[str]) -> list[bytes]:
        """Return the bytes of those of these documents that are there."""
        return [self.paths[name].read_bytes() for name in names if name in self.paths]

    def glob(self, pattern: str) -> str:
        """List the documents whose names match."""
        names = self._matching(pattern)
        more = [f"[{len(names) - MAX_NAMES} more]"] if names[MAX_NAMES:] else []
        return "\n".join(names[:MAX_NAMES] + more)

    def read(self, path: str, start: int = 1, limit: int = 80) -> str:
        """Return numbered lines of a document."""
        if (name := PurePosixPath(path).name) not in self.paths:
            raise Refusal(f"There is no document {path[:200]!r}. glob lists them.")
        lines = self.paths[name].read_text("utf-8-sig", "replace").split("\n")
        if not 0 <= start <= len(lines) or limit < 1:
            raise Refusal(f"start must be from 1 to {len(lines)}, and limit at least 1.")
        start = max(start, 1)
        chosen = enumerate(lines[start - 1 : start - 1 + limit], start)
        return _clip("\n".join(f"{number}: {line}" for number, line in chosen))

    def grep(self, pattern: str, path: str = "*") -> str:
        """Return the lines that match, searched in a process that can be stopped."""
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise Refusal(f"The pattern is no regular expression: {error}.") from error
        paths = [str(self.paths[name]) for name in self._matching(path)]
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("grep.py"))]
        pipe = subprocess.PIPE
        self.search = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
        found, errors = self.search.communicate(json.dumps([pattern, paths, self.seconds]).encode())
        if self.search.returncode < 0:
            raise Refusal(f"The search was stopped after {self.seconds:g} s. Narrow it.")
        if self.search.returncode:
            raise BenchmarkError(f"grep failed: {errors.decode(errors='replace')[-200:]}")
        return _clip(json.loads(found)) or "No line matches."

    def close(self) -> None:
        if self.search:
            self.search.kill()

    def _matching(self, pattern: str) -> list[str]:
        if names := fnmatch.filter(self.paths, PurePosixPath(pattern[:1000]).name or "*"):
            return names
        raise Refusal(f"No document matches {pattern[:200]!r}.")


def _clip(text: str) -> str:
    return text if len(text) <= MAX_OUTPUT else f"{text[:MAX_OUTPUT]}\n[cut here]"
