"""One benchmark as it is now, known by its content: its code, its options and its data."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from envlab.core import local_code
from envlab.core.digests import digest, digest_bytes
from envlab.core.errors import InputError
from envlab.llm import files
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings

LARGE = 2**20  # bytes, from which a file's hash is remembered
MISSING = "missing"
OPTIONS = "the options"
OWN_OUTPUT = (".duckdb", ".duckdb.wal", ".duckdb.log", ".loras", "__pycache__")


class BenchmarkVersion:
    """`parts` holds a hash for each thing that all tasks rest on, under a name for messages.

    A file that the adapter reads only during an episode is not known before. So `first_read`
    holds the hash that each such file had when the session met it, and a file counts only once
    it differs from that.
    """

    def __init__(self, name: str, benchmarks: Benchmarks, first_read: dict[str, str]) -> None:
        self.name = name
        self.benchmarks = benchmarks
        self.first_read = dict(first_read)
        self.settings = benchmarks.settings.get(name) or BenchmarkSettings(name=name)
        self._fingerprints: dict[str, str | None] = {}
        self._hashed: dict[Path, tuple[object, str]] = {}  # each file's state, and its hash then
        self._data: set[Path] = set()  # those of them that the settings name
        self._named: list[Path] = []  # the files and folders that the settings name
        code = local_code.adapter_files(self.settings.address())
        self._folder = code[0].parent
        self._code = set(code)
        # An adapter with fingerprints answers for its own data.
        has_fingerprints = any(map(self.fingerprint, list(benchmarks.tasks(name))[:1]))
        self._knows_its_data = has_fingerprints and not benchmarks.about(name).shared_files

        self.parts = {"the adapter's code": digest([self._hash(file) for file in code])}
        self.parts[OPTIONS] = digest(self._by_content(self.settings.options))
        if (data := self.settings.folder()) and not self._knows_its_data:
            self.parts["the data folder"] = self._hash_named(Path(data))
        for file in self._inputs(benchmarks.files_opened(name).at_start):
            # Of a file elsewhere only the name counts, since it may have moved with the project.
            shown = self._shown(file) if file.is_relative_to(self._folder) else file.name
            self.parts[f"the file {shown}"] = self._hash(file)
        read_in_play = {shown: self._hash(self._folder / shown) for shown in self.first_read}
        changed = {shown: now for shown, now in read_in_play.items() if now != first_read[shown]}
        self.digest = digest(self.parts, changed)
        self.parts |= {f"the file {shown}": now for shown, now in read_in_play.items()}

    def fingerprint(self, task: str) -> str | None:
        """Return the hash of a task's own data, if the adapter can tell it."""
        if task not in self._fingerprints:
            self.read_fingerprints([task])
        return self._fingerprints[task]

    def read_fingerprints(self, tasks: Iterable[str]) -> None:
        """Ask one instance for all of these tasks' fingerprints."""
        if unread := [task for task in tasks if task not in self._fingerprints]:
            with self.benchmarks.lease(self.name, fresh=True) as env:
                for task in unread:
                    try:
                        text = env.fingerprint(task)
                    except InputError:  # its data is broken
                        text = MISSING
                    self._fingerprints[task] = None if text is None else digest(text)

    def note_reads(self) -> bool:
        """Add the files that episodes have read to `first_read`. Return whether it has changed."""
        before = dict(self.first_read)
        reads = self.benchmarks.files_opened(self.name)
        for file in self._inputs(reads.in_play):
            if file not in self._hashed:
                shown = self._shown(file)
                self.first_read[shown] = self.parts[f"the file {shown}"] = self._hash(file)
        for file in reads.written:
            self.first_read.pop(self._shown(file), None)
            self._hashed.pop(file, None)
        return self.first_read != before

    def changed_file(self, *, data_too: bool) -> Path | None:
        """Return a file that has changed since this version was taken, if there is one."""
        for file, (state, known) in list(self._hashed.items()):
            watched = data_too or file not in self._data
            if watched and _state(file) != state and _content_hash(file) != known:
                return file
        return None

    def _inputs(self, read: Iterable[Path]) -> list[Path]:
        """Return those of the files that no other part covers."""
        others = (file for file in read if file not in self._code and not self._is_named(file))
        return sorted(file for file in others if file.suffix == ".py" or not self._knows_its_data)

    def _is_named(self, file: Path) -> bool:
        return any(file.is_relative_to(path) for path in self._named)

    def _shown(self, file: Path) -> str:
        return str(file.relative_to(self._folder) if file.is_relative_to(self._folder) else file)

    def _hash(self, file: Path) -> str:
        self._hashed[file] = _state(file), _content_hash(file)
        return self._hashed[file][1]

    def _hash_named(self, path: Path) -> str:
        self._named.append(path)
        found = _files_in(path) if path.is_dir() else [path]
        self._data.update(found)
        return digest({str(file.relative_to(path)): self._hash(file) for file in found})

    def _by_content(self, value: Any) -> Any:
        """Return options in which each path has given way to the hash of what lies there."""
        if isinstance(value, dict):
            return {key: self._by_content(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._by_content(item) for item in value]
        if isinstance(value, str) and _is_path(value):
            return self._hash_named(Path(value).resolve())
        return value


def _is_path(text: str) -> bool:
    """A bare word is no path, even if a folder has that name."""
    has_form = bool(text.strip("./")) and (os.sep in text or "." in text)
    return has_form and os.path.exists(text)  # noqa: PTH110  # it takes any text


def _files_in(folder: Path) -> list[Path]:
    """Return a folder's files, but for hidden ones and envlab's own."""

    def counts(name: str) -> bool:
        return not name.startswith(".") and not name.endswith(OWN_OUTPUT)

    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = filter(counts, folders)
        found += [Path(parent, name) for name in filter(counts, names)]
    return [file for file in found if file.is_file()]


def _state(file: Path) -> object:
    with suppress(OSError):
        stat = file.stat()
        return stat.st_size, stat.st_mtime_ns
    return None


def _content_hash(file: Path) -> str:
    try:
        if file.stat().st_size > LARGE:
            return files.digest(file)
        content = file.read_bytes()
    except OSError:
        return MISSING
    return local_code.source_hash(content) if file.suffix == ".py" else digest_bytes(content)
