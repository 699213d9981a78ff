"""How an arm's model does outside of envlab: with no constraint, and on general questions."""

from collections.abc import Sequence

from envlab.store.arms import Score, Scored
from envlab.store.database import Database, Record
from envlab.store.enums import Arm


class GeneralAnswer(Record):
    question: str
    base_answer: str
    base_right: bool
    answer: str
    is_right: bool


def save(
    db: Database, arm: int, unconstrained: Sequence[Scored], answers: Sequence[GeneralAnswer]
) -> None:
    """Replace both for a row of `arm`."""
    with db.transaction():
        for table, rows in (("unconstrained_score", unconstrained), ("general_answer", answers)):
            db.execute(f"DELETE FROM {table} WHERE arm = ?", arm)
            db.extend(table, [{"arm": arm, **dict(row)} for row in rows])


def unconstrained(db: Database, arm: Arm, round: int) -> list[Score]:
    """Return the held-out episodes that an arm has played with no constraint on its tokens."""
    sql = "FROM unconstrained_scores WHERE arm = ? AND round = ? ORDER BY task, seed"
    return db.records(Score, sql, arm, round)


def answers(db: Database, arm: Arm, round: int) -> list[GeneralAnswer]:
    """Return an arm's answers to the general questions."""
    sql = "FROM general_answers WHERE arm = ? AND round = ? ORDER BY question"
    return db.records(GeneralAnswer, sql, arm, round)
