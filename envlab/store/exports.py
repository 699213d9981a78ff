"""What exports read: first the ids that they want, then those a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

from envlab.core.records import Action
from envlab.harness.game import Outcome
from envlab.harness.stack import Stack
from envlab.store import candidates, chats, episodes, meta, stacks
from envlab.store.chats import StoredChat
from envlab.store.database import Database, Reader, Record
from envlab.store.episodes import IMPORTED_POLICY, RANDOM_POLICY, SOLUTION_POLICY, TEACHER_POLICY

T = TypeVar("T")
# The most that one query reads, unless one episode is larger.
PAGE = 500
PAGE_BYTES = 24_000_000
TEXTS = ("made", "shown", "data", "changes", "prompt_added", "reply")  # of a step
OF_CANDIDATE = "FROM candidates c WHERE c.id = episodes.candidate"
NO_CONTROL = f"""NOT EXISTS ({OF_CANDIDATE} AND control IS NOT NULL)
    AND policy IS DISTINCT FROM '{RANDOM_POLICY}'"""
FOR_TRAINING = f"""NOT held_out AND NOT outdated AND outcome <> 'error' AND length > 0
    AND {NO_CONTROL}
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
    chats: list[StoredChat]  # if a model has played it as a chat


def paged(
    read: Reader,
    ids: Callable[[Database], list[int]],
    page: Callable[[Database, list[int]], list[T]],
) -> Iterator[T]:
    """Yield `page`'s records for the episodes that `ids` listed when the export began."""
    wanted = read(ids)
    batch = list[int]()
    size = 0
    known = read(sizes) if wanted else {}
    for number in wanted:
        if batch and (len(batch) == PAGE or size + known[number] > PAGE_BYTES):
            yield from read(page, batch)
            batch = []
            size = 0
        batch.append(number)
        size += known[number]
    if batch:
        yield from read(page, batch)


def sizes(db: Database) -> Counter[int]:
    """Return about how many bytes each episode takes in memory."""
    rows = db.rows("SELECT id, strlen(start) + 1000 * length AS size FROM episode")
    found = Counter({row["id"]: row["size"] for row in rows})
    for column in TEXTS:  # one at a time, since a scan holds thousands of rows
        sql = f"SELECT episode, sum(strlen({column})) AS size FROM step GROUP BY 1"
        found.update({row["episode"]: row["size"] or 0 for row in db.rows(sql)})
    return found


def all_ids(db: Database) -> list[int]:
    """List every episode but a control's."""
    return db.values(f"SELECT id FROM episodes WHERE {NO_CONTROL} ORDER BY id")


def win_ids(db: Database) -> list[int]:
    """List the wins that are fit for training, by stack."""
    sql = f"SELECT id FROM episodes WHERE {FOR_TRAINING} AND outcome = 'won' ORDER BY stack, id"
    return db.values(sql)


def contrast_ids(db: Database) -> list[int]:
    """List, for each stack that has one, its shortest win and then its losses."""
    sql = f"""SELECT id FROM (SELECT *, outcome = 'won' AS won FROM episodes WHERE {FOR_TRAINING})
              QUALIFY if(won, row_number() OVER (PARTITION BY stack, won ORDER BY length, id) = 1,
                         bool_or(won) OVER (PARTITION BY stack))
              ORDER BY stack, won DESC, id"""
    return db.values(sql)


def documents(db: Database, ids: list[int]) -> list[dict[str, Any]]:
    """Return episodes as JSON objects: the view's columns, and `steps` with that view's."""
    listed = episodes.listed(ids)
    steps = defaultdict(list)
    for step in db.json_rows(f"FROM steps WHERE episode IN ({listed})"):
        steps[step["episode"]].append(step)
    for own in steps.values():  # here, since DuckDB would copy them all to sort them
        own.sort(key=lambda step: step["n"])
    found = {row["id"]: row for row in db.json_rows(f"FROM episodes WHERE id IN ({listed})")}
    return [{**found[number], "steps": steps[number]} for number in ids]


def transcripts(db: Database, ids: list[int]) -> list[Transcript]:
    """Return episodes as transcripts."""
    read = chats.of_episodes(db, ids)
    return [
        Transcript(**row, first=row["start"]["shown"]["text"], chats=read.get(row["id"], []))
        for row in documents(db, ids)
    ]


def first_prompt(db: Database) -> str:
    """Return what a model read first in its earliest episode of a training task, if it has any."""
    sql = """SELECT prompt_added FROM step WHERE n = 1 AND episode = (
                 SELECT min(id) FROM episode
                 WHERE NOT held_out AND NOT outdated AND model IS NOT NULL AND tokens > 0)"""
    return str(next(iter(db.values(sql)), ""))


def column_types(db: Database, view: Literal["episodes", "steps"]) -> dict[str, str]:
    """Return DuckDB's type for each column of a view."""
    return {row["column_name"]: row["column_type"] for row in db.rows(f"DESCRIBE {view}")}


def shareable_stacks(db: Database) -> list[Stack]:
    """Return the imported stacks and then the approved ones, oldest first."""
    imported = (meta.IMPORTED.get(db) or meta.Imported()).stacks
    return [stacks.load(db, key) for key in imported] + [c.body for c in candidates.approved(db)]
