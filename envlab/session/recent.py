"""Where session files go, and which ones were open here before."""

import os
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from filelock import FileLock
from platformdirs import user_state_path

from envlab.core.disk import write_whole

RECENT = 20
LOCK_SECONDS = 5


def default_path(recipe: str) -> Path:
    """Return the session file that goes with a recipe's name."""
    return Path("sessions", f"{Path(recipe).stem}.duckdb")


def unused_path(recipe: str) -> Path:
    """Return the first such file, numbered if need be, that does not exist."""
    names = chain([recipe], (f"{Path(recipe).stem}-{n}.toml" for n in count(2)))
    return next(path for path in map(default_path, names) if not path.exists())


def sessions() -> list[Path]:
    """Return the recent sessions, newest first, and then those in `sessions/`."""
    nearby = [path.resolve() for path in _existing(sorted(Path("sessions").glob("*.duckdb")))]
    return list(dict.fromkeys([*_listed(), *nearby]))


def remember(path: Path) -> None:
    """Put a session first among the recent ones."""
    with suppress(OSError):  # only a convenience
        _list().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(_list().with_suffix(".lock"), timeout=LOCK_SECONDS):
            paths = list(dict.fromkeys([path.resolve(), *_listed()]))[:RECENT]
            # Quoted, since a path may hold a line break, or bytes that are no text.
            lines = [quote_from_bytes(bytes(listed)) + "\n" for listed in paths]
            write_whole(_list(), "".join(lines))


def _listed() -> list[Path]:
    try:
        lines = _list().read_bytes().splitlines()
    except OSError:
        return []
    return _existing([Path(os.fsdecode(unquote_to_bytes(line))) for line in lines])


def _existing(paths: list[Path]) -> list[Path]:
    # Path.is_file raises for a folder that can no longer be entered.
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113


def _list() -> Path:
    return user_state_path("envlab") / "recent.txt"
