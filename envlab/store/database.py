"""Opens a session file, brings it to the current format, and reads and writes rows."""

import json
import logging
import math
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import duckdb
from pydantic import BaseModel, ConfigDict, TypeAdapter

from envlab.core.disk import lack_of_room
from envlab.core.errors import EnvlabError, InputError
from envlab.store import formats, queries
from envlab.store.interrupts import interruptible

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
CONFIG: dict[str, Any] = {
    "storage_compatibility_version": "v1.4.0",
    "autoinstall_known_extensions": False,
    "enable_external_access": False,  # a query can reach no file and no network
    "memory_limit": "512MB",
    "checkpoint_threshold": "4MB",  # rows stay in memory, uncompressed, until a checkpoint
    "threads": 2,
}
CHECKPOINT_SECONDS = 15  # after a write, so that a copy of the file alone lacks little
BATCH = 1_000_000  # characters of JSON
LONG_ROW = 64_000  # characters of JSON
# DuckDB merges and decompresses 2,048 rows at a time, whatever their size.
FOR_LONG_ROWS = "SET max_vacuum_tasks = 0; SET disabled_compression_methods = 'zstd'"
_adapter = cache(TypeAdapter)
# Migrated copies of older files that may not be written, by the state of the original.
_copies: dict[tuple[object, ...], tempfile.TemporaryDirectory[str]] = {}
DISK_ERRORS = (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException)


class Record(BaseModel):
    """A frozen, typed row. A column that is missing or has another type is an error."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)


class Reader(Protocol):
    """Runs one of the store's queries on a session, in whichever process holds it."""

    def __call__(
        self, query: Callable[Concatenate["Database", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T: ...


class Busy(InputError):
    """Another process owns the session."""


class Database:
    """An open session file. Threads may share it. Only the store gives it SQL."""

    @interruptible()
    def __init__(self, path: Path, *, create: bool = False, read_only: bool = False) -> None:
        self.path = path
        self.version = 0  # counts commits, so that screens know to redraw
        if "?" in str(path):  # DuckDB would read the rest as a URL's query, and misplace its log
            raise InputError(f"A session's path may not hold a question mark: {path}")
        if not path.exists():
            if not create:
                raise InputError(f"There is no session file {path}.")
            _create(path)
        self.read_only = read_only or not all(os.access(p, os.W_OK) for p in (path, path.parent))
        self._writer = _connect(path, self.read_only)
        self._checkpoint: threading.Timer | None = None
        self._lock = threading.RLock()
        self._owner = 0
        self._next: dict[str, int] = {}
        self._columns: dict[str, dict[str, str]] = {}
        try:
            self._migrate()
            self._long_rows = bool(self.get("long_rows"))
            if self._long_rows:
                self._writer.execute(FOR_LONG_ROWS)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Store all of the block's writes, or none. Transactions nest."""
        if self.read_only:
            raise InputError(f"{self.path} or its folder is read-only. Work on a copy of it.")
        with self._lock, interruptible():
            if self._owner:
                yield
                return
            try:
                self._writer.begin()  # it may take effect though Ctrl-C interrupts it
                self._owner = threading.get_ident()
                yield
                self._writer.commit()
                self.version += 1
                self._checkpoint_soon()
            except BaseException as error:
                with suppress(duckdb.Error):  # a failed commit has rolled back already
                    self._writer.rollback()
                if isinstance(error, DISK_ERRORS):
                    raise EnvlabError(f"Cannot write to {self.path}: {error}") from error
                raise
            finally:
                self._owner = 0

    @interruptible()
    def rows(self, sql: str, *params: Any) -> list[dict[str, Any]]:
        """Return a query's rows. It waits for no other thread's transaction."""
        if self._owner == threading.get_ident():
            return list(queries.fetch(self._writer.execute(sql, params)))
        with suppress(duckdb.OutOfMemoryException):
            return self._rows(sql, params)
        with self._lock:  # a user's query had taken the memory, and has now ended
            return self._rows(sql, params)

    def json_rows(self, sql: str) -> list[dict[str, Any]]:
        """Return a query's rows as JSON values."""
        return list(map(queries.json_value, self.rows(sql)))

    def values(self, sql: str, *params: Any) -> list[Any]:
        """Return a query's first column."""
        return [next(iter(row.values())) for row in self.rows(sql, *params)]

    def records(self, kind: type[T], sql: str, *params: Any) -> list[T]:
        """Return a query's rows as records."""
        return list(map(_adapter(kind).validate_python, self.rows(sql, *params)))  # type: ignore[arg-type]

    def record(self, kind: type[T], name: str, sql: str, *params: Any) -> T:
        """Return a query's first record, or raise `InputError` that there is no `name`."""
        if not (found := self.records(kind, sql, *params)):
            raise InputError(f"There is no {name}.")
        return found[0]

    def execute(self, sql: str, *params: Any) -> None:
        """Run a statement that writes."""
        with self.transaction():
            self._writer.execute(sql, params)

    def insert(self, table: str, **row: Any) -> int:
        """Add one row, and give it the table's next id."""
        with self.transaction():
            if table not in self._next:
                self._next[table] = self.values(f"SELECT max(id) FROM {table}")[0] or 0
            self._next[table] += 1
            self.extend(table, [{"id": self._next[table], **row}])
            return self._next[table]

    def extend(self, table: str, rows: Iterable[dict[str, Any]]) -> None:
        """Add rows in bulk, as JSON: row by row is hundreds of times slower."""
        with self.transaction():
            if table not in self._columns:
                described = self.rows(f"DESCRIBE {table}")
                self._columns[table] = {c["column_name"]: c["column_type"] for c in described}
            for names, batch in _batches(rows):
                if sum(map(len, batch)) > BATCH or max(map(len, batch)) > LONG_ROW:
                    self.expect_long_rows()
                shape = json.dumps({name: self._columns[table][name] for name in names})
                values = "SELECT unnest(from_json_strict(j, $2)) FROM unnest($1::VARCHAR[]) t(j)"
                self._writer.execute(f"INSERT INTO {table} BY NAME {values}", [batch, shape])

    def expect_long_rows(self) -> None:
        """From now on, store rows so that reading one does not read thousands."""
        if not self._long_rows:
            self._long_rows = True
            self.set("long_rows", True)
            self._writer.execute(FOR_LONG_ROWS)

    def update(self, table: str, id: int, **values: Any) -> None:
        """Set columns of the row with this id."""
        sets = ", ".join(f"{name} = ?" for name in values)
        params = [_storable(v) if isinstance(v, dict | list) else _text(v) for v in values.values()]
        self.execute(f"UPDATE {table} SET {sets} WHERE id = ?", *params, id)

    def get(self, key: str) -> Any:
        """Return a value of the table `meta`, or None."""
        return next(iter(self.values("SELECT value FROM meta WHERE key = ?", key)), None)

    def set(self, key: str, value: Any) -> None:
        """Replace a value of the table `meta`."""
        with self.transaction():
            self._writer.execute("DELETE FROM meta WHERE key = ?", [key])
            self._writer.execute("INSERT INTO meta VALUES (?, ?)", [key, _storable(value)])

    def query(self, sql: str, limit: int | None = None) -> list[dict[str, Any]]:
        """Return the rows of `answer`."""
        return self.answer(sql, limit).rows

    def answer(self, sql: str, limit: int | None = None) -> queries.Answer:
        """Run a user's query, read-only and within limits.

        Writes wait for it: one that found the memory taken would put the database out of use.
        """
        most = math.inf if self.read_only else queries.MAX_RESULT
        with self._lock, self._writer.cursor() as cursor:
            try:
                return queries.run(cursor, _text(sql), limit, most)
            except duckdb.IOException as error:
                raise self._unreadable(error) from error

    def close(self) -> None:
        with self._lock:
            if self._checkpoint:
                self._checkpoint.cancel()
            self._writer.close()

    def _rows(self, sql: str, params: tuple[Any, ...]) -> list[dict[str, Any]]:
        try:
            with self._writer.cursor() as cursor:
                return list(queries.fetch(cursor.execute(sql, params)))
        except DISK_ERRORS as error:
            raise self._unreadable(error) from error

    def _checkpoint_soon(self) -> None:
        def checkpoint() -> None:
            with self._lock:
                self._checkpoint = None
                try:
                    self._writer.execute("CHECKPOINT")
                except duckdb.Error as error:  # the log still holds it all
                    log.warning("No checkpoint was made: %s", error)

        if self._checkpoint is None:
            self._checkpoint = threading.Timer(CHECKPOINT_SECONDS, checkpoint)
            self._checkpoint.daemon = True
            self._checkpoint.start()

    def _unreadable(self, error: Exception) -> EnvlabError:
        if lack_of_room(error):  # a failed checkpoint puts the connection out of use
            return EnvlabError(f"Cannot write to {self.path}: {error}")
        return InputError(f"{self.path} cannot be read, and may be damaged: {error}")

    def _migrate(self) -> None:
        try:
            found = int(self.get("format"))
        except (duckdb.Error, TypeError) as error:
            raise InputError(f"{self.path} is not an envlab session, or is damaged.") from error
        if found > formats.FORMAT:
            raise InputError(
                f"{self.path} has format {found}, from a newer envlab. Upgrade envlab."
            )
        if found == formats.FORMAT:
            return
        if self.read_only:
            copy = _migrated_copy(self.path)  # while this connection keeps writers out
            self._writer.close()
            self._writer = _connect(copy, read_only=True)
            return
        with self.transaction():
            formats.migrate(self._writer, found)
        self._writer.execute("CHECKPOINT")


def _migrated_copy(path: Path) -> Path:
    """Return a copy of a session in the current format. It lasts as long as this process."""
    originals = [file for file in (path, Path(f"{path}.wal")) if file.exists()]
    state = (
        path.resolve(),
        *((file.stat().st_size, file.stat().st_mtime_ns) for file in originals),
    )
    if state not in _copies:
        folder = tempfile.TemporaryDirectory(prefix="envlab-")
        try:
            for file in originals:
                shutil.copyfile(file, Path(folder.name, file.name))
        except OSError as error:
            raise InputError(
                f"{path} has an older format, and is read through a copy. "
                f"Cannot write that to {tempfile.gettempdir()}: {error.strerror}."
            ) from error
        Database(Path(folder.name, path.name)).close()
        _copies[state] = folder
    return Path(_copies[state].name, path.name)


def _create(path: Path) -> None:
    """Build the file under another name and move it, so that it is never half made."""
    draft = path.with_name(f".{path.name}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for stale in (draft, Path(f"{draft}.wal"), Path(f"{path}.wal")):  # of a deleted session
            stale.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}.") from error
    with _connect(draft, False) as connection:
        connection.begin()
        formats.create(connection)
        connection.commit()
        connection.execute("CHECKPOINT")  # closing would fail in silence, and leave no tables
    draft.replace(path)


def _connect(path: Path, read_only: bool) -> duckdb.DuckDBPyConnection:
    with _opening(path):
        return duckdb.connect(path, read_only=read_only, config=CONFIG)


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if lack_of_room(error):
            raise EnvlabError(f"Cannot write to {path}: {error}") from error
        if "Could not set lock" in str(error):
            raise Busy(f"{path} is in use by another process. `envlab open` attaches.") from error
        if re.search("Permission denied|Read-only file system", str(error)):
            raise InputError(
                f"Cannot open {path}: permission is denied, or it is read-only."
            ) from error
        raise InputError(f"{path} is not an envlab session, or is damaged: {error}") from error


def _batches(rows: Iterable[dict[str, Any]]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the rows' columns, and the rows as JSON, a little over `BATCH` at a time."""
    batch = []
    size = 0
    for row in rows:
        batch.append(_storable(row))
        if (size := size + len(batch[-1])) > BATCH:
            yield list(row), batch
            batch = []
            size = 0
    if batch:
        yield list(row), batch


def _storable(value: Any) -> Any:
    return _text(json.dumps(value, ensure_ascii=False, default=vars))


def _text(value: Any) -> Any:
    """Replace lone surrogates, which a benchmark can print and DuckDB refuses."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
