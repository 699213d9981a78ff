"""The episodes of each stress table: of the untaught policy, or of an arm."""

from collections.abc import Sequence
from enum import StrEnum, auto

from envlab.harness.game import Outcome
from envlab.harness.stack import Stack
from envlab.store.database import Database, Record
from envlab.store.enums import Arm


class StressPart(StrEnum):
    """What an episode of a stress table was played for. The values are stored."""

    REFERENCE = auto()  # a bare task, whose win conditions are laid over
    SEARCH = auto()
    MEASURE = auto()
    ADVICE = auto()


class StressEpisode(Record):
    part: StressPart
    name: str  # of its condition
    kind: str
    episode: int
    proven: bool  # whether its stack can be won from what it shows


class StressResult(StressEpisode):
    arm: Arm | None
    round: int | None
    held_out: bool
    split: str
    task: str
    stack: str
    seed: int
    outcome: Outcome
    length: int


class WatchedStack(Record):
    body: Stack
    won: bool


def save(db: Database, arm: int | None, held_out: bool, episodes: Sequence[StressEpisode]) -> None:
    """Replace the table of a row of `arm`, or with None that of the untaught policy."""
    with db.transaction():
        sql = "DELETE FROM stress WHERE arm IS NOT DISTINCT FROM ? AND held_out = ?"
        db.execute(sql, arm, held_out)
        rows = [
            {"arm": arm, "held_out": held_out, "n": n, **dict(episode)}
            for n, episode in enumerate(episodes)
        ]
        db.extend("stress", rows)


def every(db: Database) -> list[StressResult]:
    """Return the episodes of all tables that hold, each table in the order of its play."""
    columns = ", ".join(StressResult.model_fields)
    sql = f"SELECT {columns} FROM stresses ORDER BY held_out, round NULLS FIRST, arm, n"
    return db.records(StressResult, sql)


def watched(db: Database, round: int) -> list[WatchedStack]:
    """Return the stack of each episode that `harnessed` has played before a teacher in a round."""
    sql = """SELECT s.body, e.outcome = 'won' AS won
             FROM episode e JOIN iteration i ON i.id = e.iteration JOIN stack s ON s.hash = e.stack
             WHERE e.purpose = 'supervised' AND e.outcome <> 'error' AND NOT e.outdated
               AND i.round = ? AND i.control IS NULL"""
    return db.records(WatchedStack, sql, round)
