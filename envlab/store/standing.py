"""What the record says against exporting a stack."""

from envlab.store.database import Database


def rejected_stacks(db: Database) -> set[str]:
    """Return the hashes of the stacks that were rejected, or whose approval was undone."""
    sql = """SELECT stack FROM candidates
             WHERE id IN (SELECT candidate FROM decisions)
             EXCEPT SELECT stack FROM candidates WHERE decision = 'approved'"""
    return set(db.values(sql))


def held_out_tasks(db: Database) -> set[tuple[str, str]]:
    """Return the benchmark and the id of each held-out task that has been scored."""
    sql = "SELECT DISTINCT benchmark, task FROM episodes WHERE held_out AND purpose = 'evaluation'"
    return {(row["benchmark"], row["task"]) for row in db.rows(sql)}


def known_stacks(db: Database, hashes: list[str]) -> list[str]:
    """Return those of these hashes that the session has a stack for."""
    return db.values("SELECT hash FROM stacks WHERE list_contains(?::VARCHAR[], hash)", hashes)
