"""How many episodes errors have taken out of the rates that other queries give."""

from collections import Counter

from envlab.store.database import Database


def of_candidates(db: Database) -> Counter[int]:
    """Count them for each candidate, at the strength that its verdict is about."""
    sql = """SELECT c.id, count(*) AS errors
             FROM candidates c JOIN episodes e ON e.candidate = c.id AND e.stack = c.stack
             WHERE e.outcome = 'error' AND e.purpose IN ('validation', 'placebo') GROUP BY c.id"""
    return Counter({row["id"]: row["errors"] for row in db.rows(sql)})


def of_baselines(db: Database) -> Counter[tuple[str, str | None]]:
    """Count them for each base and policy, by their hashes."""
    sql = """SELECT stack, policy, count(*) AS errors FROM episodes
             WHERE outcome = 'error' AND purpose IN ('baseline', 'supervised')
             GROUP BY stack, policy"""
    return Counter({(row["stack"], row["policy"]): row["errors"] for row in db.rows(sql)})


def in_training(db: Database) -> int:
    """Count them among the episodes that the arms played to learn from."""
    sql = "SELECT count(*) FROM episodes WHERE outcome = 'error' AND purpose = 'training'"
    return int(db.values(sql)[0])
