"""A session's approved and imported stacks, as stack files, checkpoints or a corpus."""

import json
from collections.abc import Callable
from pathlib import Path

from envlab.core.errors import ComponentError, InputError
from envlab.exchange import checkpoint, corpus
from envlab.exchange.importing import LEDGER
from envlab.exchange.records import Record
from envlab.exchange.tasks import UPSTREAM
from envlab.exchange.written import Written, write_lines
from envlab.harness.files import validate
from envlab.harness.stack import Stack
from envlab.store import APPROVED, Query

IMPORTED = f"""SELECT body FROM (
                   SELECT unnest(keys) AS hash, generate_subscripts(keys, 1) AS n
                   FROM (SELECT value->>'$.stacks[*]' AS keys FROM meta WHERE key = '{LEDGER}')
               ) JOIN stacks USING (hash) ORDER BY n"""


def stack_files(query: Query, folder: Path) -> Written:
    return _files(folder, *_converted(query, lambda stack: stack.model_dump()))


def checkpoints(query: Query, folder: Path) -> Written:
    records, notes = _converted(query, checkpoint.write)
    for name in sorted({record["env"]["type"] for record in records.values()} - set(UPSTREAM)):
        notes.append(f"Upstream has no {name}: its checkpoints load there only once you add it.")
    return _files(folder, records, notes)


def corpus_lines(query: Query, path: Path) -> Written:
    records, notes = _converted(query, corpus.write)
    newest = {record["game_file"]: key for key, record in records.items()}
    for key, record in records.items():
        if (kept := newest[record["game_file"]]) != key:
            notes.append(f"Left out {key}: a corpus holds one stack a game, and {kept} is newer.")
    return Written("stack", write_lines(path, (records[key] for key in newest.values())), notes)


def _converted(
    query: Query, convert: Callable[[Stack], Record]
) -> tuple[dict[str, Record], list[str]]:
    """By hash, oldest first, and why the others are missing."""
    stacks = [validate(Stack, row["body"], "A stack") for row in query(IMPORTED) + query(APPROVED)]
    records, notes = {}, []
    for key, stack in {stack.hash: stack for stack in stacks}.items():
        try:
            records[key] = convert(stack)
        except (InputError, ComponentError) as error:
            notes.append(f"Left out {key} ({stack.benchmark} {stack.task}): {error}")
    return records, notes if stacks else ["The session has no approved or imported stack."]


def _files(folder: Path, records: dict[str, Record], notes: list[str]) -> Written:
    folder.mkdir()
    for key, record in records.items():
        (folder / f"{key}.json").write_text(json.dumps(record, indent=2) + "\n")
    return Written("stack", len(records), notes)
