"""The task records of WebArena Verified."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from envlab.core.errors import InputError
from envlab.core.records import Task
from envlab.harness.files import read_json, validate

FILE = "webarena-verified.json"
COUNT = 812  # the grader takes no other number


class Check(BaseModel, extra="allow"):  # the rest is the grader's, and tells tasks apart
    expected: dict[str, Any]


class Record(BaseModel):
    task_id: int
    intent_template_id: int
    intent: str
    sites: list[str]
    start_urls: list[str]
    eval: list[Check] = Field(min_length=1)  # the answer's check, then those of the traffic

    @property
    def type(self) -> str:
        """`retrieve`, `navigate` or `mutate`."""
        return str(self.eval[0].expected["task_type"]).lower()

    @property
    def task(self) -> Task:
        # The tasks of one template differ by a word, so a template is never split.
        held_out = self.intent_template_id % 5 != 0
        kind = f"{'+'.join(sorted(self.sites))}/{self.type}"
        return Task(str(self.task_id), "test" if held_out else "train", held_out, kind)

    @property
    def answer(self) -> dict[str, Any] | None:
        """The expected answer, where an answer is all that is graded."""
        if len(self.eval) > 1:
            return None
        expected = self.eval[0].expected
        items = expected.get("retrieved_data") or []
        firsts = [item[0] if isinstance(item, list) else item for item in items]  # alternatives
        return {**expected, "retrieved_data": firsts or None}


def find(data: Path | None) -> Path:
    """Return the task file in a data folder, or raise `InputError`."""
    if data is None:
        raise InputError(
            "WebArena's tasks are missing. Run `envlab data pull webarena`, or pass --data DIR."
        )
    found = [data] if data.is_file() else sorted(data.rglob(FILE))
    if not found:
        raise InputError(f"{data} holds no {FILE}. `envlab data pull webarena` fetches it.")
    return found[0]


def load(path: Path) -> dict[str, Record]:
    """Return all task records by id, or raise `InputError`."""
    records = {str(r.task_id): r for r in validate(list[Record], read_json(path), path)}
    if len(records) != COUNT:
        raise InputError(f"{path} has {len(records)} tasks. WebArena's grader needs all {COUNT}.")
    return records
