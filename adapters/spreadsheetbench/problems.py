"""SpreadsheetBench's task lists, in the layout of the 912 set or of the verified 400."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from envlab.core.errors import InputError
from envlab.harness.files import read_json, validate

LIST = "dataset.json"
# Some names lack the case and the id, and some have a stray space or a wrong id.
WORKBOOK = re.compile(r"(?:(\d+)_.*)?(input|init|initial|answer|golden)\s*\.xls[xm]", re.IGNORECASE)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: str = Field(pattern=r"^\w[\w .-]*$")
    instruction: str = ""
    answer_position: str = ""
    answer_sheet: str = ""
    instruction_type: str = ""
    exclude: bool | str = Field("", union_mode="left_to_right")  # or the reason

    @property
    def excluded(self) -> str:
        """Why the data leaves the task out, if it does."""
        reason = f": {self.exclude}" if isinstance(self.exclude, str) else "."
        return f"{LIST} excludes it{reason}" if self.exclude else ""


@dataclass(frozen=True)
class Case:
    input: Path
    gold: Path


@dataclass(frozen=True)
class Problem:
    record: Record
    folder: Path

    def cases(self) -> list[Case]:
        """Return the task's pairs of workbooks, or raise `InputError` if one is missing."""
        inputs: dict[int, Path] = {}
        golds: dict[int, Path] = {}
        for path in sorted(self.folder.glob("*")):
            if named := WORKBOOK.fullmatch(path.name):
                role = named[2].lower()
                (inputs if role.startswith("in") else golds)[int(named[1] or 1)] = path
        numbers = sorted({*inputs, *golds}) or [1]  # a few of the 912 have fewer than three
        for number in numbers:
            for role, found in [("input", inputs), ("answer", golds)]:
                if number not in found:
                    raise InputError(f"{self.folder} lacks the {role} workbook of case {number}.")
        return [Case(inputs[number], golds[number]) for number in numbers]


def read(data: Path) -> dict[str, Problem]:
    """Read one set, or a folder of sets. Where two share a task, the later name wins."""
    lists = [data] if data.is_file() else [*data.glob(LIST)] or sorted(data.glob(f"*/{LIST}"))
    if not lists:
        raise InputError(f"{data} holds no {LIST}. Name the folder of an unpacked set.")
    problems = {}
    for path in lists:
        for number, row in enumerate(validate(list[dict[str, Any]], read_json(path), path), 1):
            fields = {key.strip().lower(): value for key, value in row.items() if value is not None}
            record = validate(Record, fields, f"{path}, record {number}")
            problems[record.id] = Problem(record, path.parent / "spreadsheet" / record.id)
    return problems
