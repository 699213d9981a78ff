"""Notes which files a user's adapter reads, since its tasks and its verdicts may depend on them."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from envlab.core.local_code import is_library

SYSTEM = ("/dev", "/etc", "/proc", "/run", "/sys", "/usr/lib", "/usr/share", "/System", "/Library")
WRITES = os.O_WRONLY | os.O_RDWR
_thread = threading.local()


@dataclass
class Opened:
    """The files that an adapter depends on, and those that it writes itself."""

    at_start: set[Path] = field(default_factory=set)
    in_play: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)

    @staticmethod
    def of(report: dict[str, list[str]]) -> "Opened":
        """Return what `FileReads.report` has said, in whichever process."""
        return Opened(**{name: set(map(Path, paths)) for name, paths in report.items()})

    def joined(self, other: "Opened") -> "Opened":
        """Return what two instances have opened between them."""
        written = self.written | other.written
        return Opened(
            at_start=(self.at_start | other.at_start) - written,
            in_play=(self.in_play | other.in_play) - written,
            written=written,
        )


@dataclass
class FileReads:
    """The files that one instance of an adapter has opened."""

    folder: Path  # the adapter's
    began: float = field(default_factory=time.time)
    at_start: set[str] = field(default_factory=set)  # read before any episode
    in_play: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)

    @contextmanager
    def watching(self, *, in_play: bool) -> Iterator[None]:
        """Note what this thread opens during the block."""
        _install_hook()
        outer = getattr(_thread, "noting", None)
        _thread.noting = (self.in_play if in_play else self.at_start, self.written)
        try:
            yield
        finally:
            _thread.noting = outer

    def report(self) -> dict[str, list[str]]:
        """Return the fields of `Opened`, as plain data."""
        in_play = filter(self._is_old, self._inputs(self.in_play - self.at_start))
        return {
            "at_start": self._inputs(self.at_start),
            "in_play": list(in_play),
            "written": sorted(self.written),
        }

    def _inputs(self, paths: set[str]) -> list[str]:
        return sorted(path for path in paths - self.written if self._is_input(Path(path)))

    def _is_input(self, path: Path) -> bool:
        """Hidden files are keys, caches and other programs' settings."""
        way_there = Path(os.path.relpath(path, self.folder)).parts
        is_hidden = any(part.startswith(".") and part != ".." for part in way_there)
        return not is_hidden and path.is_file()

    def _is_old(self, path: str) -> bool:
        """A file that is newer than the instance is the output of a program that it has run."""
        return Path(path).stat().st_mtime <= self.began


@contextmanager
def unwatched() -> Iterator[None]:
    """Note nothing that this thread opens during the block."""
    outer = getattr(_thread, "noting", None)
    _thread.noting = None
    try:
        yield
    finally:
        _thread.noting = outer


@cache
def _install_hook() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (noting := getattr(_thread, "noting", None)):
        return
    file, _, flags = arguments
    if isinstance(file, int):
        return
    path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
    if "__pycache__" in path:
        if flags & WRITES or not path.endswith(".pyc"):
            return
        path = source_from_cache(path)
    if path.startswith(tuple(f"{folder}/" for folder in SYSTEM)) or is_library(path):
        return
    read, written = noting
    (written if flags & WRITES else read).add(path)
