"""What every exporter takes and gives."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Written:
    noun: str  # what was counted, in the singular
    count: int = 0
    notes: list[str] = field(default_factory=list)  # what the format could not hold


def write_lines(path: Path, rows: Iterable[object]) -> int:
    """Write JSONL and return its lines. It is ASCII, since some readers end a line at U+2028."""
    count = 0
    with path.open("w", encoding="ascii") as file:
        for row in rows:
            print(json.dumps(row), file=file)
            count += 1
    return count
