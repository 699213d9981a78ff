"""Where session files go, and which ones were open here before."""

from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from platformdirs import user_state_path

RECENT = 20


def default_path(recipe: str) -> Path:
    """Return the session file that goes with a recipe's name."""
    return Path("sessions", f"{Path(recipe).stem}.duckdb")


def unused_path(recipe: str) -> Path:
    """Return the first such file, numbered if need be, that does not exist."""
    names = chain([recipe], (f"{Path(recipe).stem}-{n}.toml" for n in count(2)))
    return next(path for path in map(default_path, names) if not path.exists())


def sessions() -> list[Path]:
    """Return the recent sessions, newest first, and then those in `sessions/`."""
    listed = _list().read_text().splitlines() if _list().exists() else []
    nearby = (path.resolve() for path in sorted(Path("sessions").glob("*.duckdb")))
    return [path for path in dict.fromkeys([*map(Path, listed), *nearby]) if path.is_file()]


def remember(path: Path) -> None:
    """Put a session first among the recent ones."""
    paths = list(dict.fromkeys([path.resolve(), *sessions()]))[:RECENT]
    with suppress(OSError):  # only a convenience
        _list().parent.mkdir(parents=True, exist_ok=True)
        _list().write_text("".join(f"{path}\n" for path in paths))


def _list() -> Path:
    return user_state_path("envlab") / "recent.txt"
