"""Iterations: the rigger's work on one base stack."""

from typing import TypedDict, Unpack

from envlab.harness.stack import Stack
from envlab.store import meta, stacks
from envlab.store.database import Database, Record
from envlab.store.enums import Arm, Closure, Phase, Verdict

STANDING = f"NOT outdated AND closed IS DISTINCT FROM '{Closure.WITHDRAWN}'"
READY = "phase NOT IN ('done', 'review') AND error IS NULL"  # the rigger can go on


class Iteration(Record):
    id: int
    task: str
    kind: str
    round: int
    depth: int  # one more than the approvals of its round that it builds on
    base: str
    max_attempts: int
    policy: str | None
    baseline: Verdict | None  # on the base, once it has been observed
    closed: Closure | None
    error: str | None
    control: Arm | None
    taught: int | None  # the id of the arm's row whose knowledge the policy has
    version: str | None  # of its bare task, once the session has been resumed
    designer: str | None  # the hash of the designer's and the teacher's files
    outdated: bool
    attempts: int
    approved: bool
    phase: Phase
    imported: bool  # it judges a stack that a person brought, and has no designer


class NewIteration(Record):
    base: Stack
    kind: str
    round: int = 1
    depth: int = 1
    control: Arm | None = None
    taught: int | None = None
    closed: Closure | None = None
    version: str | None = None
    designer: str | None = None


class RoundProgress(Record):
    round: int
    total: int  # iterations
    ready: int  # those on which the rigger can go on


class Changes(TypedDict, total=False):
    policy: str
    baseline: Verdict
    closed: Closure | None
    error: str | None
    version: str
    designer: str
    taught: int | None
    max_attempts: int


def begin(db: Database, new: NewIteration, max_attempts: int) -> int:
    """Store an iteration, and return its id."""
    columns = new.model_dump(exclude={"base"})
    with db.transaction():
        columns |= {"base": stacks.save(db, new.base), "task": new.base.task}
        return db.insert("iteration", max_attempts=max_attempts, **columns)


def update(db: Database, number: int, **changes: Unpack[Changes]) -> None:
    """Set some of an iteration's columns."""
    db.update("iteration", number, **changes)


def allow(db: Database, attempts: int) -> None:
    """Raise the attempts of the current round's iterations that have a designer."""
    sql = """UPDATE iteration SET max_attempts = ?
              WHERE max_attempts > 0 AND NOT outdated AND round = ?"""
    db.execute(sql, attempts, current_round(db))


def get(db: Database, number: int) -> Iteration:
    """Return an iteration, or raise `InputError`."""
    return db.record(Iteration, f"iteration {number}", "FROM iterations WHERE id = ?", number)


def every(db: Database) -> list[Iteration]:
    """Return all iterations that are not outdated, oldest first."""
    return db.records(Iteration, "FROM iterations WHERE NOT outdated ORDER BY id")


def outdated(db: Database) -> list[Iteration]:
    """Return the outdated iterations, oldest first."""
    return db.records(Iteration, "FROM iterations WHERE outdated ORDER BY id")


def unfinished(db: Database) -> list[Iteration]:
    """Return those that are not done. Validation comes first, since a person may wait for it."""
    order = "phase = 'validate' DESC, imported DESC, round, depth, id"
    return db.records(Iteration, f"FROM iterations WHERE phase <> 'done' ORDER BY {order}")


def ready(db: Database) -> list[Iteration]:
    """Return those on which the rigger can go on, in the order that it should."""
    return [own for own in unfinished(db) if own.phase.automatic and own.error is None]


def progress(db: Database) -> RoundProgress:
    """Return how far the rigger is in the current round."""
    round = current_round(db)
    sql = f"""SELECT {round} AS round, count(*) AS total, count(*) FILTER ({READY}) AS ready
              FROM iterations WHERE round = {round} AND NOT outdated"""
    return db.records(RoundProgress, sql)[0]


def current_round(db: Database) -> int:
    """Return the latest round of `evolve` that has begun."""
    [rigged] = db.values(f"SELECT max(round) FROM iteration WHERE {STANDING}")
    return max(rigged or 1, meta.ROUND.get(db) or 1)
