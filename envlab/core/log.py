"""Where envlab's `logging` records go: a file beside the session, and on request stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envlab.core.text import printable

ROOT = logging.getLogger("envlab")
PROGRESS = logging.getLogger("envlab.progress")  # of long waits that come before any job


class Formatter(logging.Formatter):
    """Escapes control characters, and indents, so that outside text cannot pass for a record."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record)).replace("\n", "\n    ")


class QuietFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Drop the record: a log that cannot be written must not stop a run."""


def path_of(session: Path) -> Path:
    """Return the path of a session's log."""
    return session.with_name(f"{session.name}.log")


def pointer(session: Path) -> str:
    """Return a sentence that says where a session's log is."""
    return f"The log is {path_of(session)}."


@contextmanager
def to_file(session: Path) -> Iterator[None]:
    """Append records to the session's log, if that can be opened."""
    try:
        handler: logging.Handler = QuietFileHandler(path_of(session), encoding="utf-8")
    except OSError:
        handler = logging.NullHandler()
    _add(handler)
    try:
        yield
    finally:
        ROOT.removeHandler(handler)
        with suppress(OSError):
            handler.close()


def keep_from_root() -> None:
    """Pass no record to the root logger, to which any library may give a handler that prints."""
    ROOT.propagate = False


def to_stderr() -> None:
    """Print records from now on."""
    _add(logging.StreamHandler())


def show_progress(handler: logging.Handler) -> None:
    """Give the records of `PROGRESS` to a handler from now on."""
    PROGRESS.handlers = [handler]
    PROGRESS.setLevel(logging.INFO)


def _add(handler: logging.Handler) -> None:
    handler.setFormatter(Formatter())
    ROOT.addHandler(handler)
    ROOT.setLevel(ROOT.level or logging.DEBUG)
