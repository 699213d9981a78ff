"""SWE-bench records from JSON, JSONL or Parquet, in the classic columns or version 5's."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from envlab.core.errors import InputError
from envlab.harness.files import validate

SUFFIXES = (".json", ".jsonl", ".parquet")

Tests = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)
]


class Instance(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    instance_id: str = Field(pattern=r"^\w[\w.-]*$")
    repo: str
    problem_statement: str
    test_patch: str
    fail_to_pass: Tests = Field(min_length=1)
    pass_to_pass: Tests
    patch: str = ""
    base_commit: str = ""
    hints_text: str = ""
    version: str = ""
    image: str = ""
    eval_script: str = ""
    log_parser: str = ""
    eval_type: str = "pass_and_fail"


@dataclass(frozen=True)
class Broken:
    """A record that has an id, and is no instance."""

    instance_id: str
    repo: str
    flaw: str


def files(data: Path) -> dict[str, list[Path]]:
    """Return each split's files. In a folder, their names start with `train` or `test`."""
    if data.is_file():
        return {"train" if data.name.lower().startswith("train") else "test": [data]}
    listed = sorted(path for path in data.iterdir() if path.suffix.lower() in SUFFIXES)
    found = {s: [p for p in listed if p.name.lower().startswith(s)] for s in ("train", "test")}
    if not any(found.values()):
        raise InputError(
            f"{data} holds no train or test file in JSON, JSONL or Parquet. "
            "Name the file itself, or run `envlab data pull swebench`."
        )
    return found


def read(path: Path) -> dict[str, Instance | Broken]:
    """Return a file's instances by id, or raise `InputError`."""
    instances: dict[str, Instance | Broken] = {}
    for number, record in enumerate(_records(path), 1):
        if isinstance(record, dict):
            record = {key.strip().lower(): v for key, v in record.items() if v not in (None, "")}
        try:
            instance: Instance | Broken = validate(Instance, record, f"{path}, record {number}")
        except InputError as error:
            if not (isinstance(record, dict) and record.get("instance_id")):
                raise
            instance = Broken(str(record["instance_id"]), str(record.get("repo", "")), str(error))
        if instances.setdefault(instance.instance_id, instance) != instance:
            raise InputError(f"{path} has two different records for {instance.instance_id}.")
    if not instances:
        raise InputError(f"{path} holds no instances.")
    return instances


def _records(path: Path) -> list[Any]:
    try:
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            return list(parquet.read_table(path).to_pylist())
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    records: list[Any] = []
    at = 0
    try:
        # One JSON value after another, which takes in a list and JSONL alike.
        while start := re.compile(r"\S").search(text, at):
            value, at = json.JSONDecoder().raw_decode(text, start.start())
            records += value if isinstance(value, list) else [value]
    except ValueError as error:
        raise InputError(f"{path} is not JSON, JSONL or Parquet: {error}.") from error
    return records
