"""The episodes that the policy's own score counts, and the weaknesses that they show."""

from collections.abc import Sequence

from envlab.store.arms import Played, Scored
from envlab.store.database import Database, Record


class Sign(Record):
    episode: int
    weakness: str
    step: int


class Reason(Record):
    """What the verifier has said of some losses."""

    name: str
    count: int


def save(db: Database, task: str, scored: Sequence[Scored], signs: Sequence[Sign]) -> None:
    """Replace a task's measurement."""
    with db.transaction():
        _forget(db, "task = ?", task)
        db.extend("score", map(dict, scored))
        db.extend("sign", map(dict, signs))


def keep_only(db: Database, held_out: bool, tasks: Sequence[str]) -> None:
    """Drop one side's measurements of other tasks. Their episodes stay."""
    _forget(db, "held_out = ? AND NOT list_contains(?::VARCHAR[], task)", held_out, list(tasks))


def played(db: Database, held_out: bool) -> list[Played]:
    """Return one side's episodes, task by task, with `train-9` before `train-10`."""
    order = "kind, length(task), task, seed"
    return db.records(Played, f"FROM measurements WHERE held_out = ? ORDER BY {order}", held_out)


def signs(db: Database, held_out: bool) -> list[Sign]:
    """Return the signs in one side's episodes, oldest first."""
    sql = "FROM sign SEMI JOIN (FROM measurements WHERE held_out = ?) USING (episode) ORDER BY ALL"
    return db.records(Sign, sql, held_out)


def reasons(db: Database, episodes: Sequence[int]) -> list[Reason]:
    """Return the verifier's reasons for these episodes, the commonest first."""
    sql = """SELECT reason AS name, count(*) AS count FROM episode
             WHERE reason IS NOT NULL AND id IN (SELECT unnest(?::INTEGER[]))
             GROUP BY reason ORDER BY count DESC, name"""
    return db.records(Reason, sql, list(episodes))


def step_of(db: Database, episode: int, weakness: str) -> int:
    """Return the step at which an episode shows a weakness, or 0."""
    sql = "SELECT step FROM sign WHERE episode = ? AND weakness = ?"
    return int(next(iter(db.values(sql, episode, weakness)), 0))


def first_error(db: Database, held_out: bool) -> str | None:
    """Return what ended the first of one side's episodes that failed."""
    sql = """SELECT min_by(error, id) FROM episode
             WHERE held_out = ? AND error IS NOT NULL
               AND id IN (SELECT episode FROM measurements)"""
    return db.values(sql, held_out)[0]  # type: ignore[no-any-return]


def _forget(db: Database, where: str, *params: object) -> None:
    chosen = f"episode IN (SELECT episode FROM measurements WHERE {where})"
    with db.transaction():
        db.execute(f"DELETE FROM sign WHERE {chosen}", *params)
        db.execute(f"DELETE FROM score WHERE arm IS NULL AND {chosen}", *params)
