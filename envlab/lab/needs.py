"""What a recipe needs from this machine, and which sessions were open here before."""

from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from platformdirs import user_state_path

from envlab.core.environment import Progress
from envlab.core.errors import EnvlabError
from envlab.lab.recipe import Recipe
from envlab.lab.workshop import Workshop
from envlab.llm import files

RECENT = 20


def absent_models(recipe: Recipe) -> list[str]:
    names = dict.fromkeys(role.model for role in Workshop(recipe).roles.values() if not role.url)
    return [name for name in names if not files.on_disk(name)]


def fetch_models(recipe: Recipe, progress: Progress) -> None:
    for name in absent_models(recipe):
        files.pull(name, progress)


def problems(recipe: Recipe) -> list[str]:
    """Each names its cure. A model that only has to be downloaded is not among them."""
    found = []
    with closing(Workshop(recipe)) as workshop:
        for check in (lambda: absent_models(recipe) or workshop.models, workshop.require_tasks):
            try:
                check()
            except EnvlabError as error:
                found.append(str(error))
    return found


def default_path(recipe: str) -> Path:
    return Path("sessions", f"{Path(recipe).stem}.duckdb")


def unused_path(recipe: str) -> Path:
    names = (f"{Path(recipe).stem}{f'-{n}' * (n > 1)}.toml" for n in count(1))
    return next(path for path in map(default_path, names) if not path.exists())


def recent() -> list[Path]:
    listed = _list().read_text().splitlines() if _list().exists() else []
    nearby = (path.resolve() for path in sorted(Path("sessions").glob("*.duckdb")))
    return [path for path in dict.fromkeys([*map(Path, listed), *nearby]) if path.is_file()]


def remember(path: Path) -> None:
    paths = list(dict.fromkeys([path.resolve(), *recent()]))[:RECENT]
    with suppress(OSError):  # only a convenience
        _list().parent.mkdir(parents=True, exist_ok=True)
        _list().write_text("".join(f"{path}\n" for path in paths))


def _list() -> Path:
    return user_state_path("envlab") / "recent.txt"
