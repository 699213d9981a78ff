"""A task and its components, as plain data with a content hash."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from envlab.core.boundary import Misfit, checked_action
from envlab.core.digests import digest_bytes
from envlab.core.disk import write_whole
from envlab.core.paths import expanded
from envlab.core.records import Action
from envlab.core.text import counted
from envlab.harness.files import Strict, read_json, validate

MAX_COMPONENTS = 32
MAX_TASKS = 8
MAX_SOURCE = 100_000
UPSTREAM_RULES = "rules"  # the name of a Contract that was read from one of upstream's files


class Stage(Strict):
    """Replays ordinary actions after reset, so that the episode starts elsewhere."""

    kind: Literal["stage"] = "stage"
    actions: tuple[Action, ...] = Field(max_length=1000)
    origin: Literal["manual", "designer", "episode", "solution", "upstream"] = "manual"
    recap: bool = Field(True, exclude_if=bool)  # left out if true, so that stored hashes hold

    @field_validator("actions")
    @classmethod
    def _storable(cls, actions: tuple[Action, ...]) -> tuple[Action, ...]:
        try:
            return tuple(map(checked_action, actions))
        except Misfit as misfit:
            raise ValueError(str(misfit)) from misfit

    def __str__(self) -> str:
        told = "" if self.recap else ", no recap"
        return f"Stage of {counted(len(self.actions), 'action')} ({self.origin}{told})"


class Contract(Strict):
    """Python hooks that run in the sandbox on every step."""

    kind: Literal["contract"] = "contract"
    name: str = "contract"
    source: str = Field(max_length=MAX_SOURCE)
    params: dict[str, int | float | str] = Field(default_factory=dict)

    @property
    def from_upstream(self) -> bool:
        return self.name == UPSTREAM_RULES

    def __str__(self) -> str:
        params = ", ".join(f"{name}={value!r}" for name, value in self.params.items())
        return f"Contract {self.name}({params})"


class Condition(Strict):
    """Holds when all of its parts do. It reads the benchmark, never a Contract's rewriting."""

    steps: int | None = Field(None, ge=1)
    text: str | None = None
    state: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _says_something(self) -> "Condition":
        if not (self.steps or self.text or self.state):
            raise ValueError("a condition needs steps, text or state")
        return self


class Chain(Strict):
    """Moves the agent on to `next` when the task ends, or earlier if `when` holds."""

    kind: Literal["chain"] = "chain"
    next: "Stack"
    when: Condition | None = None

    def __str__(self) -> str:
        return f"Chain to {self.next.benchmark} {self.next.task}"


Component = Annotated[Stage | Contract | Chain, Field(discriminator="kind")]


class Stack(Strict):
    """Components are listed innermost first."""

    format: Literal[1] = 1
    benchmark: str
    task: str
    seed: int = Field(0, ge=0)
    components: tuple[Component, ...] = Field((), max_length=MAX_COMPONENTS)

    @model_validator(mode="after")
    def _bounded(self) -> "Stack":
        if len(list(self.walk())) > MAX_TASKS:
            raise ValueError(f"a stack may chain {MAX_TASKS} tasks at most")
        return self

    def __str__(self) -> str:
        return " + ".join(map(str, self.components)) or "bare task"

    @property
    def hash(self) -> str:
        canonical = json.dumps(self.model_dump(), sort_keys=True)
        return digest_bytes(canonical.encode())

    def wrap(self, *components: Stage | Contract | Chain) -> "Stack":
        """Return this stack with more components around it."""
        return Stack(**{**dict(self), "components": (*self.components, *components)})

    def bare(self) -> "Stack":
        """Return the task with no components."""
        return Stack(benchmark=self.benchmark, task=self.task, seed=self.seed)

    def staged_actions(self) -> list[Action]:
        """Return the actions of all Stages on its own task, in order."""
        stages = [component for component in self.components if isinstance(component, Stage)]
        return [action for stage in stages for action in stage.actions]

    def walk(self) -> Iterator["Stack"]:
        """Yield this stack and those chained to it, in the order that they are played."""
        yield self
        for component in self.components:
            if isinstance(component, Chain):
                yield from component.next.walk()

    def save(self, path: str | Path) -> None:
        """Write the stack as a JSON file."""
        write_whole(expanded(path), self.model_dump_json(indent=2) + "\n")

    @staticmethod
    def load(path: str | Path) -> "Stack":
        """Read a stack file, or raise `InputError`."""
        return validate(Stack, read_json(Path(path)), path)


Chain.model_rebuild()
