"""The updates of imitation. A run is named after its LoRA's folder."""

from collections.abc import Sequence

from envlab.store.database import Database, Record
from envlab.store.enums import Arm
from envlab.store.gradients import current_runs


class Update(Record):
    step: int
    labels: int
    loss: float
    seconds: float


class ImitationRun(Record):
    run: str
    arm: Arm
    round: int
    updates: int
    labels: int
    loss: float  # the mean


def save(db: Database, run: str, arm: Arm | None, round: int, updates: Sequence[Update]) -> None:
    """Store updates of a run. The start that all arms share belongs to none of them."""
    db.extend("imitation", [{"run": run, "arm": arm, "round": round, **dict(u)} for u in updates])


def steps_done(db: Database, run: str) -> int:
    """Return the number of a run's last stored update, or 0."""
    return int(db.values("SELECT coalesce(max(step), 0) FROM imitation WHERE run = ?", run)[0])


def forget(db: Database, run: str) -> None:
    """Delete a run's updates."""
    db.execute("DELETE FROM imitation WHERE run = ?", run)


def take_up(db: Database, run: str) -> None:
    """Count a run again, if it had become outdated."""
    db.execute("UPDATE imitation SET outdated = false WHERE run = ? AND outdated", run)


def current(db: Database) -> list[ImitationRun]:
    """Return each arm's run in each round: the one that gave its LoRA, or else the newest."""
    sql = f"""SELECT run, arm, round, count(*) AS updates, sum(labels) AS labels, avg(loss) AS loss
              FROM imitation WHERE run IN ({current_runs("imitation", "created")})
              AND arm IS NOT NULL GROUP BY ALL ORDER BY arm, round"""
    return db.records(ImitationRun, sql)


def seconds_by_arm(db: Database) -> dict[Arm, float]:
    """Return how long each arm's updates have taken."""
    sql = """SELECT arm, sum(seconds) AS seconds FROM imitation
             WHERE arm IS NOT NULL AND NOT outdated GROUP BY arm"""
    return {Arm(row["arm"]): row["seconds"] for row in db.rows(sql)}
