"""What each arm learned in a round, and how it scored on held-out tasks."""

from pathlib import Path

from envlab.harness.game import Outcome
from envlab.store.database import Database, Record
from envlab.store.enums import Arm
from envlab.store.knowledge import NOTHING, Knowledge


class Learned(Record):
    """An arm after a round."""

    name: Arm
    round: int
    learner: str
    stacks: tuple[str, ...]
    rigging: int  # episodes
    training: int
    knowledge: Knowledge


class Scored(Record):
    """An episode that a score counts."""

    kind: str
    seed: int  # counted from 0
    episode: int


class Played(Scored):
    split: str
    task: str
    outcome: Outcome
    length: int


class Score(Played):
    arm: Arm
    round: int
    lora: str | None


class Totals(Record):
    """The episodes that an arm has spent in all rounds, and what it has now."""

    rigging: int
    training: int
    learner: str
    lora: str | None
    skills: int


def loras(db: Database) -> Path:
    """Return the folder of the session's LoRAs. Their paths are stored relative to it."""
    return db.path.with_suffix(".loras")


def latest(db: Database, arm: Arm, round: int) -> int | None:
    """Return the id of the arm's last row up to this round."""
    sql = "SELECT id FROM arms WHERE name = ? AND round <= ? ORDER BY round DESC"
    return next(iter(db.values(sql, arm, round)), None)


def knowledge(db: Database, number: int | None) -> Knowledge:
    """Return what the row with this id knows. With None, that is nothing."""
    for known in db.values("SELECT knowledge FROM arm WHERE id = ?", number):
        return Knowledge(**{**known, "lora": known["lora"] and str(loras(db) / known["lora"])})
    return NOTHING


def save_round(
    db: Database, round: int, arms: list[Learned], scores: list[list[Scored]] | None
) -> None:
    """Replace a round's arms and their scores in one write, so that none is shown half done."""
    with db.transaction():
        drop_scores(db, round)
        numbers = [_save(db, learned) for learned in arms]
        if scores is None:
            return
        for number, own in zip(numbers, scores, strict=True):
            db.extend("score", [{"arm": number, **dict(score)} for score in own])


def drop_scores(db: Database, round: int) -> None:
    """Make a round unscored. The episodes stay."""
    of_round = "arm IN (SELECT id FROM arm WHERE round = ?)"
    with db.transaction():
        for table in ("score", "unconstrained_score", "general_answer"):
            db.execute(f"DELETE FROM {table} WHERE {of_round}", round)


def of_round(db: Database, round: int) -> list[Learned]:
    """Return the arms as they were after a round."""
    rows = db.rows("FROM arms WHERE round = ? ORDER BY id", round)
    return [Learned(**(row | {"knowledge": knowledge(db, row["id"])})) for row in rows]


def scored_seeds(db: Database, round: int) -> set[tuple[str, int]]:
    """Return the task and the seed of each episode that a round's scores count."""
    sql = """SELECT DISTINCT task, seed FROM episode
             WHERE id IN (SELECT episode FROM scores WHERE round = ?)"""
    return {(row["task"], row["seed"]) for row in db.rows(sql, round)}


def rounds(db: Database) -> list[int]:
    """Return the rounds in which the arms have learned."""
    return db.values("SELECT DISTINCT round FROM arms ORDER BY round")


def withdraw(db: Database, round: int) -> None:
    """Withdraw what the arms learned and scored from this round on. Their episodes stay."""
    sql = "SELECT id FROM arm WHERE round >= ? EXCEPT SELECT arm FROM withdrawal"
    db.execute(f"INSERT INTO withdrawal {sql}", round)


def scores(db: Database) -> list[Score]:
    """Return the scores of all rounds, by round, task and seed."""
    return db.records(Score, "FROM scores ORDER BY round, task, seed")


def is_scored(db: Database, round: int) -> bool:
    """Return whether a round has scores."""
    return bool(db.rows("FROM scores WHERE round = ? LIMIT 1", round))


def totals(db: Database, arm: Arm, round: int) -> Totals:
    """Return an arm's totals up to this round."""
    sql = """SELECT sum(rigging) AS rigging, sum(training) AS training,
                    arg_max(learner, round) AS learner, arg_max(knowledge->>'lora', round) AS lora,
                    arg_max(json_array_length(knowledge->'skills'), round) AS skills
             FROM arms WHERE name = ? AND round <= ?"""
    return db.records(Totals, sql, arm, round)[0]


def _save(db: Database, learned: Learned) -> int:
    """Return the id of the arm's row, which is new only if the arm has changed."""
    row = learned.model_dump(mode="json")
    if lora := learned.knowledge.lora:
        row["knowledge"]["lora"] = Path(lora).relative_to(loras(db)).as_posix()
    for old in db.rows("FROM arms WHERE name = ? AND round = ?", learned.name, learned.round):
        if old.items() >= row.items():
            return int(old["id"])
    return db.insert("arm", **row)
