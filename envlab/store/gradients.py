"""The steps of GRPO. A run is named after its LoRA's folder."""

from envlab.store.database import Database, Record
from envlab.store.enums import Arm


class Gradient(Record):
    run: str
    arm: Arm
    round: int
    step: int
    wins: int
    n: int
    groups: int
    useful: int  # groups that gave a gradient
    loss: float | None


def save(db: Database, gradient: Gradient, seconds: float) -> None:
    """Store one step of a run."""
    db.insert("gradient", seconds=seconds, **dict(gradient))


def steps_done(db: Database, run: str) -> int:
    """Return the number of a run's last step, or 0."""
    return max(db.values("SELECT step FROM gradient WHERE run = ?", run), default=0)


def forget(db: Database, run: str) -> None:
    """Delete a run's steps."""
    db.execute("DELETE FROM gradient WHERE run = ?", run)


def take_up(db: Database, run: str) -> None:
    """Count a run again, if it had become outdated."""
    db.execute("UPDATE gradient SET outdated = false WHERE run = ? AND outdated", run)


def current_runs(table: str, age: str) -> str:
    """Return SQL for each arm's run in each round: that of its LoRA, or else the newest."""
    return f"""SELECT arg_max(run, (starts_with(a.knowledge->>'lora', run || '/') IS TRUE, t.{age}))
               FROM {table} t LEFT JOIN arms a ON (a.name, a.round) = (t.arm, t.round)
               WHERE NOT t.outdated GROUP BY t.arm, t.round"""


def current(db: Database) -> list[Gradient]:
    """Return the steps of each arm's run in each round, up to the LoRA that was scored."""
    scored = """SELECT max(regexp_extract(knowledge->>'lora', '(\\d+)\\.gguf$', 1)::INTEGER)
                FROM arms WHERE starts_with(knowledge->>'lora', run || '/')"""
    sql = f"""FROM gradient WHERE run IN ({current_runs("gradient", "id")})
              AND step <= coalesce(({scored}), step) ORDER BY arm, round, step"""
    return db.records(Gradient, sql)
