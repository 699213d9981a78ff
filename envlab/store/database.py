"""Opens a session file, brings it to the current format, and reads and writes rows."""

import json
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import duckdb
from pydantic import BaseModel, ConfigDict, TypeAdapter

from envlab.core.errors import EnvlabError, InputError

P = ParamSpec("P")
T = TypeVar("T")
SCHEMA = files("envlab.store").joinpath("schema.sql").read_text()
# Entry n takes format n + 1 to format n + 2.
MIGRATIONS = [files("envlab.store").joinpath("format2.sql").read_text()]
CONFIG: dict[str, Any] = {
    "storage_compatibility_version": "v1.4.0",
    "autoinstall_known_extensions": False,
    "enable_external_access": False,  # a query can reach no file and no network
    "memory_limit": "512MB",
    "checkpoint_threshold": "4MB",  # rows stay in memory, uncompressed, until a checkpoint
    "threads": 2,
}
QUERY_SECONDS = 30
_adapter = cache(TypeAdapter)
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

    def __init__(self, path: Path, *, create: bool = False, read_only: bool = False) -> None:
        self.path, self.version = path, 0  # `version` counts commits, so screens know to redraw
        if "?" in str(path):  # DuckDB would read the rest as a URL's query, and misplace its log
            raise InputError(f"A session's path may not hold a question mark: {path}")
        if not path.exists():
            if not create:
                raise InputError(f"There is no session file {path}.")
            _create(path)
        self._writer = _connect(path, read_only)
        self._lock, self._owner = threading.RLock(), 0
        self._next: dict[str, int] = {}
        self._columns: dict[str, dict[str, str]] = {}
        try:
            self._migrate(read_only)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Store all of the block's writes, or none. Transactions nest."""
        with self._lock:
            if self._owner:
                yield
                return
            self._writer.begin()
            self._owner = threading.get_ident()
            try:
                yield
                self._writer.commit()
                self.version += 1
            except BaseException as error:
                with suppress(duckdb.Error):  # a failed commit has rolled back already
                    self._writer.rollback()
                if isinstance(error, DISK_ERRORS):
                    raise EnvlabError(f"Cannot write to {self.path}: {error}") from error
                raise
            finally:
                self._owner = 0

    def rows(self, sql: str, *params: Any) -> list[dict[str, Any]]:
        """Return a query's rows. It never waits for another thread's transaction."""
        if self._owner == threading.get_ident():
            return _fetch(self._writer.execute(sql, params))
        try:
            with self._writer.cursor() as cursor:
                return _fetch(cursor.execute(sql, params))
        except DISK_ERRORS as error:
            raise self._unreadable(error) from error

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

    def extend(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        """Add rows in bulk, as one JSON value: row by row is hundreds of times slower."""
        if not rows:
            return
        with self.transaction():
            if table not in self._columns:
                described = self.rows(f"DESCRIBE {table}")
                self._columns[table] = {c["column_name"]: c["column_type"] for c in described}
            shape = json.dumps([{name: self._columns[table][name] for name in rows[0]}])
            values = "SELECT unnest(from_json_strict(?, ?), max_depth := 2)"
            self._writer.execute(f"INSERT INTO {table} BY NAME {values}", [_storable(rows), shape])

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
        """Run a user's query, read-only and within a time limit, and return JSON values."""
        with self._writer.cursor() as cursor:
            timer = threading.Timer(QUERY_SECONDS, cursor.interrupt)
            try:
                statements = cursor.extract_statements(_text(sql))
                if [s.type for s in statements] != [duckdb.StatementType.SELECT]:
                    raise InputError("The session is read-only here: give one SELECT statement.")
                cursor.execute("BEGIN TRANSACTION READ ONLY")
                timer.start()
                return list(_plain(_fetch(cursor.execute(statements[0]), limit)))
            except duckdb.InterruptException as error:
                raise InputError(f"The query passed the limit of {QUERY_SECONDS} s.") from error
            except duckdb.IOException as error:
                raise self._unreadable(error) from error
            except duckdb.Error as error:
                raise InputError(str(error).partition("\n\n")[0]) from error
            finally:
                timer.cancel()

    def close(self) -> None:
        with self._lock:
            self._writer.close()

    def _unreadable(self, error: Exception) -> InputError:
        return InputError(f"{self.path} cannot be read, and may be damaged: {error}")

    def _migrate(self, read_only: bool) -> None:
        try:
            found = int(self.get("format"))
        except (duckdb.Error, TypeError) as error:
            raise InputError(f"{self.path} is not an envlab session, or is damaged.") from error
        current = 1 + len(MIGRATIONS)
        if found > current:
            raise InputError(
                f"{self.path} has format {found}, from a newer envlab. Upgrade envlab."
            )
        if found < current:
            if read_only:
                self._overlay()
            with self.transaction():
                for migration in MIGRATIONS[found - 1 :]:
                    self._writer.execute(migration)
                if not read_only:
                    self.set("format", current)
            self._writer.execute("CHECKPOINT")

    def _overlay(self) -> None:
        """Read the file through views in memory, where a migration leaves the file as it is."""
        names = self.values("SELECT table_name FROM information_schema.tables")
        memory = duckdb.connect(config=CONFIG | {"enable_external_access": True})
        self._writer.close()
        self._writer, path = memory, str(self.path).replace("'", "''")
        with _opening(self.path):
            memory.execute(f"ATTACH '{path}' AS file (READ_ONLY)")
        memory.execute("SET enable_external_access = false")
        for name in (name.replace('"', '""') for name in names):
            memory.execute(f'CREATE VIEW "{name}" AS FROM file."{name}"')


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
        connection.execute(f"BEGIN; {SCHEMA} INSERT INTO meta VALUES ('format', '1'); COMMIT")
    draft.replace(path)


def _connect(path: Path, read_only: bool) -> duckdb.DuckDBPyConnection:
    with _opening(path):
        return duckdb.connect(path, read_only=read_only, config=CONFIG)


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise Busy(f"{path} is in use by another process. `envlab open` attaches.") from error
        raise InputError(f"{path} is not an envlab session, or is damaged: {error}") from error


def _fetch(cursor: duckdb.DuckDBPyConnection, limit: int | None = None) -> list[dict[str, Any]]:
    names: list[str] = []
    for column in cursor.description:
        names.append(f"{column[0]}_{len(names)}" if column[0] in names else column[0])
    coded = [str(column[1]) == "JSON" for column in cursor.description]
    return [
        {
            name: json.loads(value) if is_json and value is not None else value
            for name, is_json, value in zip(names, coded, row, strict=True)
        }
        for row in (cursor.fetchall() if limit is None else cursor.fetchmany(limit))
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _storable(value: Any) -> Any:
    return _text(json.dumps(value, ensure_ascii=False, default=vars))


def _text(value: Any) -> Any:
    """Replace lone surrogates, which a benchmark can print and DuckDB refuses."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
