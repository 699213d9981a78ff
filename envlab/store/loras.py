"""Which of a session's LoRAs is its result."""

from pathlib import Path

from envlab.store import arms
from envlab.store.database import Database, Record
from envlab.store.enums import Arm

# The arm whose model a user leaves with is the first of these that has a LoRA.
PREFERRED = [Arm.HARNESSED, Arm.MIXED, *(arm for arm in Arm if arm is not Arm.NONE)]


class Trained(Record):
    arm: Arm
    round: int
    lora: Path


def result(db: Database) -> Trained | None:
    """Return the LoRA of the last round that the arms have learned, or else the newest of all."""
    for round in reversed(arms.rounds(db)):
        loras = {arm.name: arm.knowledge.lora for arm in arms.of_round(db, round)}
        for arm in PREFERRED:
            if lora := loras.get(arm):
                return Trained(arm=arm, round=round, lora=Path(lora))
    return next(filter(None, (newest(db, arm) for arm in PREFERRED)), None)


def newest(db: Database, arm: Arm) -> Trained | None:
    """Return the LoRA that an arm's training has written last, even if it was stopped early."""
    sql = """SELECT run, round FROM imitation WHERE arm = $1 AND NOT outdated
             UNION SELECT run, round FROM gradient WHERE arm = $1 AND NOT outdated"""
    found = [
        Trained(arm=arm, round=row["round"], lora=lora)
        for row in db.rows(sql, arm)
        for pattern in ("imitation-*.gguf", "step-*.gguf")
        for lora in (arms.loras(db) / row["run"]).glob(pattern)
    ]
    return max(found, key=lambda trained: trained.lora.stat().st_mtime_ns, default=None)
