"""A recipe's `[benchmark]` table: which adapter runs, where, and on what data."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic import Field, field_validator, model_validator

from envlab.core.credentials import without_credentials
from envlab.core.environment import Runtime
from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.harness.files import Strict, suggest


class Limits(Strict):
    """What a container may use."""

    memory_mb: int = Field(default=4096, ge=64)
    """The memory of a container, which has no swap."""
    cpus: float = Field(default=2, ge=0.01)
    """Its CPU time, in cores."""
    processes: int = Field(default=512, ge=16)
    """Its processes and threads."""
    file_mb: int = Field(default=2048, ge=1)
    """The size of any one file. Total disk use is not limited."""
    network: bool = False
    """Whether it joins Docker's default network."""
    seconds: float = Field(default=60, gt=0)
    """The time for one of the policy's commands."""
    output: int = Field(default=8000, ge=100)
    """The bytes of a command's output that the policy sees, from its start and its end."""


class BenchmarkSettings(Strict):
    name: str
    """An installed benchmark, or an adapter's `.py` file."""
    adapter: str | None = None
    """The adapter, where `name` is a name of your own."""
    data: str | None = None
    """Its data folder. By default, what `envlab data pull` has fetched."""
    runtime: Runtime | None = None
    """`inline`, `worker` or `container`. By default, the adapter chooses."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The arguments of the adapter's constructor."""
    image: str | None = None
    """A Docker image in place of the adapter's own. `{task}` stands for the task's id."""
    limits: Limits = Limits()

    @model_validator(mode="before")
    @classmethod
    def _file_as_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and str(name := data.get("name")).endswith(".py"):
            return {"adapter": name, **data, "name": Path(str(name)).stem}
        return data

    @field_validator("options")
    @classmethod
    def _no_secret_in_a_url(cls, options: dict[str, Any]) -> Any:
        return without_credentials(options)

    def address(self) -> str:
        """Return the adapter's `module:Class` or file, or raise `InputError`."""
        wanted = self.adapter or self.name
        if wanted.endswith(".py"):
            if not (path := expanded(wanted)).is_file():
                raise InputError(
                    f"There is no file {path}. A recipe names the benchmark's Python file "
                    "in [benchmark], so change it there if you have renamed it."
                )
            return str(path.resolve())
        known = installed()
        if wanted not in known:
            hint = suggest(wanted, known) or f" There are: {', '.join(known)}."
            raise InputError(f"There is no benchmark {wanted!r}.{hint}")
        return known[wanted]

    def folder(self) -> str | None:
        """Return the data folder that was named, or else the one that `envlab data pull` filled."""
        if self.data is None:
            return str(pulled) if (pulled := data_home(self.name)).is_dir() else None
        if not (path := expanded(self.data)).exists():
            raise InputError(f"The data folder {path} does not exist.")
        return str(path.resolve())


def installed() -> dict[str, str]:
    """Return each installed adapter's `module:Class`, by name."""
    return dict(sorted((e.name, e.value) for e in entry_points(group="envlab.adapters")))


def data_home(name: str) -> Path:
    """Return the folder that `envlab data pull` fills for a benchmark."""
    return user_cache_path("envlab") / "data" / Path(name).name
