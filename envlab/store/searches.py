"""The states that the search has tried, and what it has found. Both are of a task's version."""

from collections.abc import Sequence

from envlab.core.records import Action
from envlab.store.database import Database, Record


class Tried(Record):
    """The state that an action leads to from an earlier one. The task's start has neither."""

    n: int
    parent: int | None
    action: Action | None
    shown: str
    listed: list[Action]  # the actions on offer there, if the benchmark lists them
    refused: bool
    ended: bool
    won: bool
    score: float


class Searched(Record):
    """A task after a search."""

    task: str
    stack: str
    version: str
    round: int
    win: list[Action] | None  # the shortest
    lesson: list[Action] | None  # that win as it is taught


def save(db: Database, found: Sequence[tuple[Searched, Sequence[Tried]]]) -> None:
    """Store searches, each with the states that it has added."""
    with db.transaction():
        first = db.values("SELECT coalesce(max(id), 0) + 1 FROM search")[0]
        db.extend("search", [{"id": first + n, **dict(own)} for n, (own, _) in enumerate(found)])
        rows = [
            {"search": first + n, **dict(state)}
            for n, (_, states) in enumerate(found)
            for state in states
        ]
        db.extend("search_state", rows)


def every(db: Database) -> list[Searched]:
    """Return the newest search of each version of a task, oldest first."""
    sql = """FROM search
             QUALIFY row_number() OVER (PARTITION BY stack, version ORDER BY id DESC) = 1
             ORDER BY id"""
    return db.records(Searched, sql)


def states(db: Database, searched: Searched) -> list[Tried]:
    """Return all states that were tried on a task, in order."""
    sql = """FROM search_state
             WHERE search IN (SELECT id FROM search WHERE stack = ? AND version = ?) ORDER BY n"""
    return db.records(Tried, sql, searched.stack, searched.version)


def played_paths(db: Database, stack: str, most: int) -> list[list[Action]]:
    """Return the actions of the policy's latest episodes on a task, without the refused ones."""
    sql = """SELECT list(sent ORDER BY n) FROM step
             WHERE NOT refused AND ran IS NOT NULL AND episode IN (
                 SELECT id FROM episode
                 WHERE stack = ? AND model IS NOT NULL AND NOT outdated AND NOT held_out
                 ORDER BY id DESC LIMIT ?)
             GROUP BY episode ORDER BY episode"""
    found = db.values(f"SELECT to_json(path) FROM ({sql}) paths(path)", stack, most)
    return [[Action(**action) for action in path] for path in found]
