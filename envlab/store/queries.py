"""Rows from DuckDB, and the limits on a query that a user has written."""

import json
import math
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

import duckdb

from envlab.core.errors import InputError

SECONDS = 30
MAX_RESULT = 1_000_000_000  # bytes, in a process that holds the session for writing
# Some of DuckDB's other table functions change its settings, or run a query that is not seen here.
TABLE_FUNCTIONS = re.compile(
    r"range|generate_series|unnest|repeat(_row)?|summary|histogram(_values)?|json_(each|tree)"
    r"|query_table|(duckdb|pragma|pg|icu)_\w+"
)


@dataclass(frozen=True)
class Answer:
    """What a user's query gives."""

    columns: list[str]
    rows: list[dict[str, Any]]  # of JSON values


def fetch(cursor: duckdb.DuckDBPyConnection) -> Iterator[dict[str, Any]]:
    """Yield the rows of the query that a cursor has run, with JSON columns parsed."""
    names = _column_names(cursor)
    coded = [str(column[1]) == "JSON" for column in cursor.description]
    while rows := cursor.fetchmany(100):
        for row in rows:
            yield {
                name: json.loads(value) if is_json and value is not None else value
                for name, is_json, value in zip(names, coded, row, strict=True)
            }


def json_value(value: Any) -> Any:
    """Return a row, or a value in one, as JSON can hold it."""
    if isinstance(value, dict):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def run(cursor: duckdb.DuckDBPyConnection, sql: str, limit: int | None, most: float) -> Answer:
    """Return up to `limit` rows of a user's query, in `most` bytes, or raise `InputError`."""
    with ThreadPoolExecutor(1) as pool:  # a thread that is inside a long query misses Ctrl-C
        answer = pool.submit(_answer, cursor, sql, limit, most)
        try:
            return answer.result(SECONDS)
        except TimeoutError as error:
            raise InputError(f"The query passed the limit of {SECONDS} s.") from error
        finally:
            while not answer.done():  # an interrupt between two statements has no effect
                cursor.interrupt()
                wait([answer], 0.1)


def _answer(cursor: duckdb.DuckDBPyConnection, sql: str, limit: int | None, most: float) -> Answer:
    rows = []
    size = 0
    try:
        _require_reading(cursor, sql)
        cursor.execute("BEGIN TRANSACTION READ ONLY")
        for row in map(json_value, islice(fetch(cursor.execute(sql)), limit)):
            rows.append(row)
            if (size := size + _size(row)) > most:
                said = f"The answer is over {most / 10**9:g} GB, too much beside a run."
                raise InputError(f"{said} Ask for less, or use `envlab export`.")
        return Answer(_column_names(cursor), rows)
    except duckdb.IOException:
        raise
    except (duckdb.Error, ValueError, OverflowError, RecursionError) as error:
        raise InputError(str(error).partition("\n\n")[0]) from error


def _column_names(cursor: duckdb.DuckDBPyConnection) -> list[str]:
    names: list[str] = []
    for name, *_ in cursor.description:
        names.append(f"{name}_{len(names)}" if name in names else name)
    return names


def _require_reading(cursor: duckdb.DuckDBPyConnection, sql: str) -> None:
    def check(node: dict[str, Any]) -> dict[str, Any]:
        name = node["function"]["function_name"] if node.get("type") == "TABLE_FUNCTION" else None
        if name and not TABLE_FUNCTIONS.fullmatch(name.lower()):
            raise InputError(f"A query may only read the session, so it cannot call {name}().")
        return node

    if [s.type for s in cursor.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
        raise InputError("The session is read-only here: give one SELECT statement.")
    [(tree,)] = cursor.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
    if (parsed := json.loads(tree, object_hook=check))["error"]:
        raise InputError(f"The query cannot be checked: {parsed['error_message']}")


def _size(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sys.getsizeof(value) + sum(map(_size, items))
