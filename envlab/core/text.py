"""Outside text, made safe for a terminal."""

import json
import re
from typing import Any

UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
CLIP = 20_000  # characters of one text that a screen gets


def printable(text: str) -> str:
    """Return the text with its control characters escaped."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def cell(value: object) -> str:
    """Return a JSON value as the text of a table's cell."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, in the plural unless it is 1."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def clipped(value: Any) -> Any:
    """Return a JSON value in which each very long text has lost its middle."""
    if isinstance(value, dict):
        return {key: clipped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clipped(item) for item in value]
    if isinstance(value, str) and len(value) > CLIP:
        left = len(value) - CLIP
        return f"{value[: CLIP // 2]}\n[… {left:,} characters left out …]\n{value[-CLIP // 2 :]}"
    return value
