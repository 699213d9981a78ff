"""A session's approved and imported stacks, as stack files, checkpoints or a corpus."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from envlab import store
from envlab.core.errors import ComponentError, InputError
from envlab.exchange import checkpoint, corpus
from envlab.exchange.records import JsonObject
from envlab.exchange.shareable import left_out, shareable
from envlab.exchange.tasks import UPSTREAM
from envlab.exchange.written import Written, write_lines
from envlab.harness.stack import Stack
from envlab.store import Reader, standing


def stack_files(read: Reader, folder: Path) -> Written:
    """Write a stack file for each stack."""
    return _files(folder, *_converted(read, Stack.model_dump))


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


def remove_withdrawn(read: Reader, folder: Path) -> list[str]:
    """Delete what earlier exports wrote of stacks that may no longer be shared, and say so.

    A file is an export's if it has the name and the very bytes that an export gives that stack.
    """
    files = {file.stem: file for file in folder.glob("*.json") if file.is_file()}
    names = [name for name in files if name.isascii()]
    withdrawn = set(read(standing.known_stacks, names)) - shareable(read).stacks.keys()
    notes = []
    for key in sorted(withdrawn):
        file = files[key]
        if file.read_bytes() in _exported_forms(read(store.stacks.load, key)):
            file.unlink()
            notes.append(f"Removed {file}: the session no longer exports that stack.")
        else:
            notes.append(
                f"The session no longer exports the stack {key}, but {file} has been changed, "
                "so it stays. Remove it before you train on this folder."
            )
    return notes


def _exported_forms(stack: Stack) -> list[bytes]:
    forms = [_as_file(stack.model_dump())]
    with suppress(InputError, ComponentError):  # upstream cannot hold every stack
        forms.append(_as_file(checkpoint.write(stack)))
    return forms


def _converted(
    read: Reader, convert: Callable[[Stack], JsonObject]
) -> tuple[dict[str, JsonObject], list[str]]:
    """Return the converted stacks by hash, oldest first, and why the others are missing."""
    found = shareable(read)
    records = {}
    for key, stack in found.stacks.items():
        try:
            records[key] = convert(stack)
        except (InputError, ComponentError) as error:
            found.notes.append(left_out(stack, str(error)))
    return records, found.notes


def _files(folder: Path, records: dict[str, JsonObject], notes: list[str]) -> Written:
    folder.mkdir()
    for key, record in records.items():
        (folder / f"{key}.json").write_bytes(_as_file(record))
    return Written("stack", len(records), notes)


def _as_file(record: JsonObject) -> bytes:
    return f"{json.dumps(record, indent=2)}\n".encode()
