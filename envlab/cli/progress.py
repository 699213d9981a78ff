"""What a command says on stderr while it works: one live line at a terminal, and few in a log."""

import logging
import re
import shutil
import sys
import threading
import time

from envlab.core.text import printable

ERASE = "\r\x1b[K"
LOG_SECONDS = 30  # between two lines of a log that only count on
_lock = threading.Lock()
_is_drawn = False
_said: dict[str, float] = {}  # when a log last got a line with these words


def progress(text: str) -> None:
    """Say how far the work has come, in place of what this said before."""
    global _is_drawn
    with _lock:
        if sys.stderr.isatty():
            line = " ".join(printable(text).split())[: shutil.get_terminal_size().columns - 1]
            print(ERASE + line, end="", file=sys.stderr, flush=True)
            _is_drawn = True
            return
        words = re.sub(r"\d+|\(.*", "", text)
        if time.monotonic() > _said.get(words, -LOG_SECONDS) + LOG_SECONDS:
            _said[words] = time.monotonic()
            print(printable(text), file=sys.stderr, flush=True)


def say(text: str) -> None:
    """Print a line that stays, on stderr, where it never mixes with the result."""
    erase()
    print(printable(text), file=sys.stderr, flush=True)


def erase() -> None:
    """Take the live line away."""
    global _is_drawn
    with _lock:
        if _is_drawn:
            print(ERASE, end="", file=sys.stderr, flush=True)
            _is_drawn = False


class ProgressHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        progress(record.getMessage())
