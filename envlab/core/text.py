"""Outside text, made safe for a terminal."""

import json
import re

UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape codes and other control characters are shown, not obeyed."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def cell(value: object) -> str:
    """A JSON value in a table."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
