"""A session's episodes, each with its steps, as JSONL or Parquet."""

import tempfile
from pathlib import Path
from typing import Any

import duckdb

from envlab.core.errors import InputError
from envlab.exchange.written import Written, write_lines
from envlab.store import Reader
from envlab.store.exports import all_ids, column_types, documents, paged


def jsonl(read: Reader, path: Path) -> Written:
    """Write an episode a line."""
    return Written("episode", write_lines(path, paged(read, all_ids, documents)))


def parquet(read: Reader, path: Path) -> Written:
    """Write an episode a row. It goes through JSONL, since a session can reach no file."""
    offline: dict[str, Any] = {"autoinstall_known_extensions": False}
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect(config=offline) as db:
        written = jsonl(read, lines := Path(scratch, "episodes.jsonl"))
        try:
            step = db.struct_type(read(column_types, "steps"))
            columns = {**read(column_types, "episodes"), "steps": str(db.list_type(step))}
            longest = min(lines.stat().st_size + 1, 2**30)
            table = db.read_json(
                str(lines), columns=columns, format="newline_delimited", maximum_object_size=longest
            )
            table.write_parquet(str(path), compression="zstd")
        except duckdb.Error as error:
            raise InputError(f"Cannot write Parquet: {error}") from error
    return written
