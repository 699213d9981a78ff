"""Which episodes and iterations are of what the session plays now. Outdated ones stay stored."""

from collections.abc import Collection, Iterable

from envlab.harness.stack import Stack
from envlab.store import arms, meta, skills
from envlab.store.database import Database, Record
from envlab.store.episodes import IMPORTED_POLICY, RANDOM_POLICY

UNRECORDED = "unrecorded"  # the version of all that formats 1 and 2 have stored
UNKNOWN = "unknown"  # that of what can no longer be told
PLAYED_HERE = f"policy IS DISTINCT FROM '{IMPORTED_POLICY}'"
OTHER_VERSION = "NOT list_contains($1::VARCHAR[], version)"


class StoredStack(Record):
    hash: str
    body: Stack


def played_stacks(db: Database) -> dict[str, Stack]:
    """Return the stacks that episodes were played on, and the iterations' bases, by hash."""
    sql = f"""FROM stack WHERE hash IN (
                  SELECT stack FROM episode WHERE {PLAYED_HERE} UNION SELECT base FROM iteration)"""
    return {stored.hash: stored.body for stored in db.records(StoredStack, sql)}


def give_episodes(db: Database, versions: dict[str, str], instead_of: str | None = None) -> None:
    """Give each episode that has the version `instead_of` that of its stack, or else `UNKNOWN`."""
    sql = f"""UPDATE episode SET version = coalesce(map($1::VARCHAR[], $2::VARCHAR[])[stack], $3)
              WHERE version IS NOT DISTINCT FROM $4::VARCHAR AND {PLAYED_HERE}"""
    db.execute(sql, list(versions), list(versions.values()), UNKNOWN, instead_of)


def distinct_unrecorded(db: Database, stack: str) -> list[int]:
    """Return a stack's unrecorded episodes, but for errors and those that repeat another."""
    sql = f"""SELECT min(id) AS first FROM episode
              WHERE stack = ? AND version = ? AND outcome <> 'error' AND {PLAYED_HERE}
              GROUP BY legs, outcome ORDER BY first"""
    return db.values(sql, stack, UNRECORDED)


def unrecorded_policies(db: Database) -> dict[str, int | None]:
    """Return the hashes under which a session of an older format has its policies.

    Each comes with the row of `arm` whose knowledge that policy has, if it has any.
    """
    sql = f"""SELECT policy, taught AS arm FROM iteration
              WHERE version = $1 AND policy <> '{RANDOM_POLICY}'
              UNION SELECT policy, arm FROM score JOIN episode ON id = score.episode
              WHERE version = $1 AND arm IS NOT NULL"""
    return {row["policy"]: row["arm"] for row in db.rows(sql, UNRECORDED)}


def rename_policy(db: Database, old: str, new: str) -> None:
    """Give the unrecorded episodes and iterations of a policy its present hash."""
    with db.transaction():
        for table in ("episode", "iteration"):
            sql = f"UPDATE {table} SET policy = ? WHERE policy = ? AND version = ?"
            db.execute(sql, new, old, UNRECORDED)


def iterations_on_other_versions(db: Database, current: Collection[str]) -> set[int]:
    """Return the iterations that have played an episode of a version which is not current."""
    sql = f"""SELECT DISTINCT iteration FROM episode
              WHERE iteration IS NOT NULL AND {OTHER_VERSION}"""
    return set(db.values(sql, list(current)))


def set_outdated(db: Database, iterations: Iterable[int], outdated: bool) -> None:
    """Mark iterations, and what they played. A baseline is of its task alone, and is shared."""
    ids = list(iterations)
    among = "list_contains($2::INTEGER[], {})"
    with db.transaction():
        db.execute(f"UPDATE iteration SET outdated = $1 WHERE {among.format('id')}", outdated, ids)
        sql = f"""UPDATE episode SET outdated = $1
                  WHERE {among.format("iteration")} AND purpose <> 'baseline'"""
        db.execute(sql, outdated, ids)


def mark_episodes(db: Database, current: Collection[str]) -> int:
    """Mark the episodes of other versions as outdated, and those of these as not.

    Scores lose the outdated ones. Return how many have become outdated.
    """
    of_outdated_iteration = """purpose <> 'baseline' AND coalesce(
        iteration IN (SELECT id FROM iteration WHERE outdated), false)"""
    outdated = f"({OTHER_VERSION} OR {of_outdated_iteration})"
    with db.transaction():
        sql = f"SELECT count(*) FROM episode WHERE NOT outdated AND {OTHER_VERSION}"
        [count] = db.values(sql, list(current))
        sql = f"""UPDATE episode SET outdated = NOT outdated
                  WHERE version IS NOT NULL AND outdated <> {outdated}"""
        db.execute(sql, list(current))
        is_outdated = "episode IN (SELECT id FROM episode WHERE outdated)"
        db.execute(f"DELETE FROM sign WHERE {is_outdated}")
        db.execute(f"DELETE FROM score WHERE arm IS NULL AND {is_outdated}")
        # A round is scored on all of its tasks or on none.
        for round in db.values(f"SELECT DISTINCT round FROM scores WHERE {is_outdated}"):
            arms.drop_scores(db, round)
    return int(count)


def rewind(db: Database) -> None:
    """Go back to before the first round's learning. What followed it can be taken up again."""
    with db.transaction():
        later = db.values("SELECT id FROM iteration WHERE taught IS NOT NULL AND NOT outdated")
        set_outdated(db, later, True)
        arms.withdraw(db, 1)
        skills.withdraw(db, 0, [])
        for table in ("gradient", "imitation"):
            db.execute(f"UPDATE {table} SET outdated = true WHERE NOT outdated")
        meta.ROUND.set(db, 1)
