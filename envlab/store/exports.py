"""What exports read: first the ids that they want, then those a page at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

from envlab.core.records import Action
from envlab.harness.game import Outcome
from envlab.harness.stack import Stack
from envlab.store import candidates, meta, stacks
from envlab.store.database import Database, Reader, Record
from envlab.store.episodes import IMPORTED_POLICY, RANDOM_POLICY, SOLUTION_POLICY, TEACHER_POLICY

T = TypeVar("T")
PAGE = 200  # episodes a query, which keeps each within the limits on time and memory
OF_CANDIDATE = "FROM candidates c WHERE c.id = episodes.candidate"
NO_CONTROL = f"""NOT EXISTS ({OF_CANDIDATE} AND control IS NOT NULL)
    AND policy IS DISTINCT FROM '{RANDOM_POLICY}'"""
FOR_TRAINING = f"""NOT held_out AND outcome <> 'error' AND length > 0 AND {NO_CONTROL}
    AND coalesce(policy, '') NOT IN {IMPORTED_POLICY, SOLUTION_POLICY, TEACHER_POLICY}
    AND NOT EXISTS ({OF_CANDIDATE} AND (decision = 'rejected' OR verdict = 'audit_failed'))"""


class TranscriptStep(Record):
    sent: Action
    shown: str
    reply: str


class Transcript(Record):
    """An episode as the policy saw it."""

    stack: str
    outcome: Outcome
    first: str
    steps: list[TranscriptStep]


def paged(
    read: Reader,
    ids: Callable[[Database], list[int]],
    page: Callable[[Database, list[int]], list[T]],
) -> Iterator[T]:
    """Yield `page`'s records for the episodes that `ids` listed when the export began."""
    wanted = read(ids)
    for start in range(0, len(wanted), PAGE):
        yield from read(page, wanted[start : start + PAGE])


def all_ids(db: Database) -> list[int]:
    """List every episode but a control's."""
    return db.values(f"SELECT id FROM episodes WHERE {NO_CONTROL} ORDER BY id")


def win_ids(db: Database) -> list[int]:
    """List the wins that are fit for training, by stack."""
    return _training_ids(db, "outcome = 'won'")


def contrast_ids(db: Database) -> list[int]:
    """List the episodes that are fit for training and whose stack has a win, by stack."""
    won = f"SELECT stack FROM episodes WHERE {FOR_TRAINING} AND outcome = 'won'"
    return _training_ids(db, f"stack IN ({won})")


def documents(db: Database, ids: list[int]) -> list[dict[str, Any]]:
    """Return episodes as JSON objects: the view's columns, and `steps` with that view's."""
    listed, steps = ", ".join(f"{number:d}" for number in ids), defaultdict(list)
    for step in db.query(f"FROM steps WHERE episode IN ({listed}) ORDER BY episode, n"):
        steps[step["episode"]].append(step)
    found = {row["id"]: row for row in db.query(f"FROM episodes WHERE id IN ({listed})")}
    return [{**found[number], "steps": steps[number]} for number in ids]


def transcripts(db: Database, ids: list[int]) -> list[Transcript]:
    """Return episodes as transcripts."""
    return [Transcript(**one, first=one["start"]["shown"]["text"]) for one in documents(db, ids)]


def column_types(db: Database, view: Literal["episodes", "steps"]) -> dict[str, str]:
    """Return DuckDB's type for each column of a view."""
    return {row["column_name"]: row["column_type"] for row in db.rows(f"DESCRIBE {view}")}


def shareable_stacks(db: Database) -> list[Stack]:
    """Return the imported stacks and then the approved ones, oldest first."""
    imported = (meta.IMPORTED.get(db) or meta.Imported()).stacks
    return [stacks.load(db, key) for key in imported] + [c.body for c in candidates.approved(db)]


def _training_ids(db: Database, where: str) -> list[int]:
    return db.values(f"SELECT id FROM episodes WHERE {FOR_TRAINING} AND {where} ORDER BY stack, id")
