"""A session's episodes, each with its steps, as JSONL or Parquet."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import duckdb

from envlab.core.errors import InputError
from envlab.exchange.written import Written, write_lines
from envlab.store import Query, Row

PAGE = 200  # episodes a query, which keeps each within the limits on time and memory
NO_CONTROL = """NOT EXISTS (FROM candidates c
                            WHERE c.id = episodes.candidate AND c.control IS NOT NULL)"""


def jsonl(query: Query, path: Path) -> Written:
    return Written("episode", write_lines(path, selected(query, NO_CONTROL, "id")))


def parquet(query: Query, path: Path) -> Written:
    """Through JSONL, since the session's own connection can reach no file."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False
    }
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect(config=config) as db:
        written = jsonl(query, lines := Path(scratch, "episodes.jsonl"))
        try:
            step = db.struct_type(_columns(query, "steps"))
            columns = {**_columns(query, "episodes"), "steps": str(db.list_type(step))}
            longest = min(lines.stat().st_size + 1, 2**30)
            table = db.read_json(
                str(lines), columns=columns, format="newline_delimited", maximum_object_size=longest
            )
            table.write_parquet(str(path), compression="zstd")
        except duckdb.Error as error:
            raise InputError(f"Cannot write Parquet: {error}") from error
    return written


def selected(query: Query, where: str, order: str) -> Iterator[Row]:
    """Episodes with their steps: those that had ended when the export began."""
    ids = [int(r["id"]) for r in query(f"SELECT id FROM episodes WHERE {where} ORDER BY {order}")]
    for start in range(0, len(ids), PAGE):
        page = ", ".join(map(str, ids[start : start + PAGE]))
        steps = defaultdict(list)
        for step in query(f"FROM steps WHERE episode IN ({page}) ORDER BY episode, n"):
            steps[step["episode"]].append(step)
        for episode in query(f"FROM episodes WHERE id IN ({page}) ORDER BY {order}"):
            yield {**episode, "steps": steps[episode["id"]]}


def _columns(query: Query, view: str) -> dict[str, str]:
    return {row["column_name"]: row["column_type"] for row in query(f"FROM (DESCRIBE {view})")}
