"""A task's `task.toml`, and what in it envlab cannot honour."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")  # the whole of a value
MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}
# They change nothing in an episode. Harbor's own Docker runtime sets no limit on storage either.
WITHOUT_EFFECT = {
    *("schema_version", "version", "task", "source", "multi_step_reward_strategy"),
    *("build_timeout_sec", "storage_mb", "storage", "gpu_types", "destination"),
}


class ConfigTable(BaseModel):
    """envlab cannot honour a key that this does not declare, unless its value is empty."""

    model_config = ConfigDict(extra="allow")

    def unmet(self, name: str = "") -> Iterator[str]:
        """Yield the name of each setting, at any depth, that envlab cannot honour."""
        for key, value in self:
            if key in (self.model_extra or {}) and value and key not in WITHOUT_EFFECT:
                yield name + key
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, ConfigTable):
                    yield from inner.unmet(f"{name}{key}.")


class Phase(ConfigTable):
    """What the agent, the verifier, the solution and an environment have in common."""

    network_mode: str | None = None
    env: dict[str, str] = Field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        """One that asks for a variable of this machine has its default, since none is passed on."""
        found = {name: FROM_HOST.fullmatch(value) for name, value in self.env.items()}
        return {name: own[2] or "" if own else self.env[name] for name, own in found.items()}

    def unmet(self, name: str = "") -> Iterator[str]:
        yield from super().unmet(name)
        if self.network_mode not in (None, "public", "no-network"):
            yield f'{name}network_mode = "{self.network_mode}"'
        for key, value in self.env.items():
            if (asked := FROM_HOST.fullmatch(value)) and asked[2] is None:
                yield f"{name}env.{key}, which wants a variable of this machine"


class Healthcheck(ConfigTable):
    command: str
    interval_sec: float = 5
    timeout_sec: float = 30
    start_period_sec: float = 0
    start_interval_sec: float = 5
    retries: int = 3


class EnvironmentTable(Phase):
    docker_image: str | None = None
    os: str = "linux"
    cpus: float | None = Field(None, gt=0)
    memory_mb: int | None = Field(None, gt=0)
    memory: str | None = Field(None, pattern=r"(?i)^\s*\d+(\.\d+)?[KMG]\s*$")  # the older form
    allow_internet: bool | None = None  # likewise
    workdir: str | None = None
    healthcheck: Healthcheck | None = None

    @property
    def megabytes(self) -> int | None:
        if self.memory_mb or not self.memory:
            return self.memory_mb
        size = self.memory.strip().upper()
        return int(float(size[:-1]) * MEGABYTES[size[-1]])

    def allows_network(self, phase: Phase) -> bool:
        mode = phase.network_mode or self.network_mode
        return mode == "public" if mode else self.allow_internet is not False

    def unmet(self, name: str = "") -> Iterator[str]:
        yield from super().unmet(name)
        if self.os.lower() != "linux":
            yield f'{name}os = "{self.os}"'


class AgentTable(Phase):
    timeout_sec: float | None = Field(None, gt=0)
    user: str | int | None = None


class VerifierTable(Phase):
    timeout_sec: float = Field(600, gt=0)
    user: str | int | None = None
    environment_mode: str | None = Field(None, pattern="^(shared|separate)$")
    environment: EnvironmentTable | None = None

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class Artifact(ConfigTable):
    source: str


class TaskConfig(ConfigTable):
    metadata: dict[str, Any] = Field(default_factory=dict)
    agent: AgentTable = Field(default_factory=AgentTable.model_construct)
    verifier: VerifierTable = Field(default_factory=VerifierTable.model_construct)
    environment: EnvironmentTable = Field(default_factory=EnvironmentTable.model_construct)
    solution: Phase = Field(default_factory=Phase.model_construct)
    artifacts: list[str | Artifact] = Field(default_factory=list)

    @property
    def artifact_paths(self) -> list[str]:
        return [own if isinstance(own, str) else own.source for own in self.artifacts]
