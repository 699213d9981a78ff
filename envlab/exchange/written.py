"""What every exporter takes and gives."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from envlab.core.text import counted


@dataclass
class Written:
    noun: str  # what was counted, in the singular
    count: int = 0
    notes: list[str] = field(default_factory=list)  # what the format could not hold

    def said(self, out: Path, format: str) -> str:
        """Say what was written, after the notes."""
        form = "" if format == self.noun else f", as {format}"
        wrote = f"Wrote {counted(self.count, self.noun)} to {out}{form}."
        return "\n".join([*self.notes, wrote if self.count else f"No {self.noun} was written."])


def write_lines(path: Path, rows: Iterable[object]) -> int:
    """Write JSONL and return its lines. It is ASCII, since some readers end a line at U+2028."""
    count = 0
    with path.open("w", encoding="ascii") as file:
        for row in rows:
            print(json.dumps(row), file=file)
            count += 1
    return count
