"""A user's tasks, from a list or a JSONL file."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python

from envlab.core.digests import digest
from envlab.core.errors import InputError
from envlab.core.file_reads import unwatched
from envlab.core.groups import grouped
from envlab.core.records import Task
from envlab.harness.files import json_lines, validate

HELD_OUT_EVERY = 5
MAX_BYTES = 200_000_000


class OwnTask(BaseModel):
    """It keeps any further keys, for the check."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, hide_input_in_errors=True)

    id: str = Field(min_length=1)
    prompt: str = Field(min_length=1)
    state: Any = Field(default_factory=dict)
    kind: str | None = None
    held_out: bool | None = None

    @property
    def listed(self) -> Task:
        split = "test" if self.held_out else "train"
        return Task(self.id, split, bool(self.held_out), self.kind or "")

    @property
    def content(self) -> str:
        """The hash of all that makes it this task, whatever it is called."""
        fields = {key: value for key, value in self if key not in ("id", "kind", "held_out")}
        return digest(to_jsonable_python(_in_order(fields), fallback=_described))


def read(source: Path | Iterable[Mapping[str, Any]]) -> dict[str, OwnTask]:
    """Return the tasks by id, each on its side, or raise `InputError`."""
    tasks: dict[str, OwnTask] = {}
    for where, data in _entries(source):
        task = _task(data, where)
        if task.id in tasks:
            raise InputError(f"{where}: an earlier task has the id {task.id!r} too.")
        tasks[task.id] = task
    if not tasks:
        raise InputError(f"{source} holds no task." if isinstance(source, Path) else "No tasks.")
    if any(task.held_out is None for task in tasks.values()):
        _divide(list(tasks.values()))
    return tasks


def _entries(source: Path | Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
    if isinstance(source, Path):
        with unwatched():  # each task has a fingerprint, so an edit outdates only that task
            lines = list(json_lines(source, MAX_BYTES))
        yield from lines
    else:
        for number, data in enumerate(source):
            yield f"tasks[{number}]", data


def _task(data: Any, where: str) -> OwnTask:
    if not isinstance(data, Mapping):
        raise InputError(f"{where}: a task is an object with id, prompt and state.")
    for key in data:
        meant = str(key).strip().lower().replace("-", "_").replace("heldout", "held_out")
        if key != meant and meant in OwnTask.model_fields:
            raise InputError(f"{where}: write the key {key!r} as {meant!r}.")
    return validate(OwnTask, dict(data), where)


def _divide(tasks: list[OwnTask]) -> None:
    """Hold out a fifth of those that name no side, by their ids. Copies stay together."""
    for same_prompt in grouped(tasks, lambda task: task.prompt).values():
        alike = {"": same_prompt}
        if len(same_prompt) > 1:
            alike = grouped(same_prompt, lambda task: task.content)
        for copies in alike.values():
            named = [task.held_out for task in copies if task.held_out is not None]
            drawn = int(digest(min(task.id for task in copies)), 16) % HELD_OUT_EVERY == 0
            for task in copies:
                if task.held_out is None:
                    task.held_out = any(named) if named else drawn


def _in_order(value: Any) -> Any:
    """Return data whose sets are sorted, since each process has them in another order."""
    if isinstance(value, dict):
        return {str(key): _in_order(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return [_in_order(item) for item in value]
    return value


def _described(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if callable(value):  # its code is in the user's file
        return getattr(value, "__qualname__", type(value).__name__)
    return _in_order(vars(value)) if hasattr(value, "__dict__") else str(value)
