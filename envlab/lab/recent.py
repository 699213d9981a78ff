"""Where session files go, and which ones were open here before."""

from contextlib import suppress
from itertools import count
from pathlib import Path

from platformdirs import user_state_path

RECENT = 20


def default_path(recipe: str) -> Path:
    return Path("sessions", f"{Path(recipe).stem}.duckdb")


def unused_path(recipe: str) -> Path:
    names = (f"{Path(recipe).stem}{f'-{n}' * (n > 1)}.toml" for n in count(1))
    return next(path for path in map(default_path, names) if not path.exists())


def sessions() -> list[Path]:
    listed = _list().read_text().splitlines() if _list().exists() else []
    nearby = (path.resolve() for path in sorted(Path("sessions").glob("*.duckdb")))
    return [path for path in dict.fromkeys([*map(Path, listed), *nearby]) if path.is_file()]


def remember(path: Path) -> None:
    paths = list(dict.fromkeys([path.resolve(), *sessions()]))[:RECENT]
    with suppress(OSError):  # only a convenience
        _list().parent.mkdir(parents=True, exist_ok=True)
        _list().write_text("".join(f"{path}\n" for path in paths))


def _list() -> Path:
    return user_state_path("envlab") / "recent.txt"
