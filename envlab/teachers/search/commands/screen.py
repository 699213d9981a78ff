"""An observation as lines. One that begins or ends with `[handle]` shows a thing to act on."""

import re
from dataclasses import dataclass
from functools import lru_cache

HANDLE = re.compile(r"^\s*\[(?P<first>[\w-]+)\]|\s\[(?P<last>[\w-]+)\]\s*$")
QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
WORD = re.compile(r"\w+")
MOST_LINES = 400


@dataclass(frozen=True)
class ScreenLine:
    number: int
    handle: str  # empty if it has none
    indent: int
    kind: str  # its first word
    marks: tuple[str, ...]  # its other words outside quotes
    texts: tuple[str, ...]  # what it has in quotes

    @property
    def label(self) -> str:
        return self.texts[0] if self.texts else ""


@lru_cache(256)
def lines_of(shown: str, goal: str) -> tuple[ScreenLine, ...]:
    """Return an observation's lines, but for the one that states the goal."""
    texts = [text for text in shown.splitlines() if text.strip() and goal not in text]
    return tuple(_line(number, text) for number, text in enumerate(texts[:MOST_LINES]))


def has_handles(shown: str) -> bool:
    """Return whether an observation shows a thing to act on."""
    return any(HANDLE.search(text) for text in shown.splitlines())


def _line(number: int, text: str) -> ScreenLine:
    handle = HANDLE.search(text)
    rest = HANDLE.sub("", text, count=1)
    words = WORD.findall(QUOTED.sub(" ", rest)) or [""]
    return ScreenLine(
        number=number,
        handle=(handle["first"] or handle["last"]) if handle else "",
        indent=len(text) - len(text.lstrip()),
        kind=words[0],
        marks=tuple(words[1:]),
        texts=tuple(single or double for single, double in QUOTED.findall(rest)),
    )
