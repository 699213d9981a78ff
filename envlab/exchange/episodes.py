"""A session's episodes, each with its steps, as JSONL or Parquet."""

from pathlib import Path
from typing import Any

import duckdb

from envlab.core.errors import InputError
from envlab.exchange.written import Written, write_lines
from envlab.store import Reader
from envlab.store.exports import all_ids, column_types, documents, paged
from envlab.store.interrupts import interruptible

ROW_GROUP = 32_000_000  # bytes


def jsonl(read: Reader, path: Path) -> Written:
    """Write an episode a line."""
    return Written("episode", write_lines(path, paged(read, all_ids, documents)))


@interruptible()
def parquet(read: Reader, path: Path) -> Written:
    """Write an episode a row. It goes through JSONL, since a session can reach no file."""
    written = jsonl(read, lines := path.with_suffix(".jsonl"))
    with lines.open("rb") as file:
        longest = max(map(len, file), default=1)
    # One thread keeps the order, which DuckDB must be told to disregard to bound a row group.
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "threads": 1,
        "preserve_insertion_order": False,
    }
    with duckdb.connect(config=config) as db:
        try:
            step = db.struct_type(read(column_types, "steps"))
            columns = {**read(column_types, "episodes"), "steps": str(db.list_type(step))}
            table = db.read_json(
                str(lines), columns=columns, format="newline_delimited", maximum_object_size=longest
            )
            table.write_parquet(str(path), compression="zstd", row_group_size_bytes=ROW_GROUP)
        except duckdb.Error as error:
            raise InputError(f"Cannot write Parquet: {error}") from error
    return written
