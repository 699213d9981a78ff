"""The steps of GRPO. A run is named after its LoRA's folder."""

from envlab.store.database import Database, Record
from envlab.store.enums import Arm


class Gradient(Record):
    arm: Arm
    round: int
    step: int
    wins: int
    n: int
    groups: int
    useful: int  # groups that gave a gradient
    loss: float | None


def save(db: Database, run: str, gradient: Gradient, seconds: float) -> None:
    """Store one step of a run."""
    db.insert("gradient", run=run, seconds=seconds, **dict(gradient))


def steps_done(db: Database, run: str) -> int:
    """Return the number of a run's last step, or 0."""
    return max(db.values("SELECT step FROM gradient WHERE run = ?", run), default=0)


def forget(db: Database, run: str) -> None:
    """Delete a run's steps."""
    db.execute("DELETE FROM gradient WHERE run = ?", run)


def latest(db: Database) -> list[Gradient]:
    """Return the steps of each arm's newest run in each round."""
    newest = "SELECT arg_max(run, id) FROM gradient GROUP BY arm, round"
    return db.records(Gradient, f"FROM gradient WHERE run IN ({newest}) ORDER BY arm, round, step")
