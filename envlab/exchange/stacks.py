"""A session's approved and imported stacks, as stack files, checkpoints or a corpus."""

import json
from collections.abc import Callable
from pathlib import Path

from envlab.core.errors import ComponentError, InputError
from envlab.exchange import checkpoint, corpus
from envlab.exchange.records import JsonObject
from envlab.exchange.tasks import UPSTREAM
from envlab.exchange.written import Written, write_lines
from envlab.harness.stack import Stack
from envlab.store import Reader, exports


def stack_files(read: Reader, folder: Path) -> Written:
    """Write a stack file for each stack."""
    return _files(folder, *_converted(read, lambda stack: stack.model_dump()))


def checkpoints(read: Reader, folder: Path) -> Written:
    """Write a checkpoint for each stack that upstream can hold."""
    records, notes = _converted(read, checkpoint.write)
    for name in sorted({record["env"]["type"] for record in records.values()} - set(UPSTREAM)):
        notes.append(f"Upstream has no {name}: its checkpoints load there only once you add it.")
    return _files(folder, records, notes)


def corpus_lines(read: Reader, path: Path) -> Written:
    """Write a line for the newest stack of each game."""
    records, notes = _converted(read, corpus.write)
    newest = {record["game_file"]: key for key, record in records.items()}
    for key, record in records.items():
        if (kept := newest[record["game_file"]]) != key:
            notes.append(f"Left out {key}: a corpus holds one stack a game, and {kept} is newer.")
    return Written("stack", write_lines(path, (records[key] for key in newest.values())), notes)


def _converted(
    read: Reader, convert: Callable[[Stack], JsonObject]
) -> tuple[dict[str, JsonObject], list[str]]:
    """Return the converted stacks by hash, oldest first, and why the others are missing."""
    stacks = read(exports.shareable_stacks)
    records, notes = {}, []
    for key, stack in {stack.hash: stack for stack in stacks}.items():
        try:
            records[key] = convert(stack)
        except (InputError, ComponentError) as error:
            notes.append(f"Left out {key} ({stack.benchmark} {stack.task}): {error}")
    return records, notes if stacks else ["The session has no approved or imported stack."]


def _files(folder: Path, records: dict[str, JsonObject], notes: list[str]) -> Written:
    folder.mkdir()
    for key, record in records.items():
        (folder / f"{key}.json").write_text(json.dumps(record, indent=2) + "\n")
    return Written("stack", len(records), notes)
