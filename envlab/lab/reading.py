"""The questions that screens ask of a session, answered in plain data."""

from typing import Any

from envlab.core.errors import InputError
from envlab.rigger.dossier import fired
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import load_prompt

PAGE = 40
CLIP = 20_000  # characters of one text that a screen gets
RATE = "count(*) FILTER (outcome = 'won') AS wins, count(*) FILTER (outcome <> 'error') AS n"
BASELINES = f"""SELECT i.id, {RATE} FROM iteration i JOIN episode USING (policy)
                WHERE purpose = 'baseline' AND stack = base GROUP BY ALL"""
WAITING = """c.verdict = 'accept' AND c.decision IS NULL AND c.control IS NULL
             AND c.iteration IN (SELECT id FROM iterations WHERE NOT approved AND closed IS NULL)"""


def summary(db: Database) -> dict[str, Any]:
    counts = db.row(
        f"""FROM (SELECT count(DISTINCT task) AS tasks, count(*) FILTER (phase = 'done') AS done,
                         count(*) AS iterations FROM iterations),
            (SELECT count(*) AS candidates, count(*) FILTER (verdict = 'accept') AS accepted,
                    count(*) FILTER (decision = 'approved') AS approved,
                    count(*) FILTER ({WAITING}) AS waiting FROM candidates c),
            (SELECT count(*) AS episodes, count(*) FILTER (outcome = 'won') AS won,
                    count(*) FILTER (outcome = 'error') AS errors FROM episode)"""
    )
    failed = db.rows("SELECT task, error FROM iteration WHERE error IS NOT NULL ORDER BY id")
    return {"db": str(db.path), **counts, "failed": failed}


def waiting(db: Database) -> list[Row]:
    return db.rows(f"SELECT id, rollouts FROM candidates c WHERE {WAITING} ORDER BY id")


def iterations(db: Database) -> list[Row]:
    return db.rows(
        f"""SELECT i.*, coalesce(b.wins, 0) AS wins, coalesce(b.n, 0) AS n FROM iterations i
            LEFT JOIN ({BASELINES}) b USING (id) ORDER BY i.round, i.id"""
    )


def history(db: Database, iteration: int) -> Row:
    sql = """SELECT c.id, attempt, verdict, decision, detail, s.body FROM candidates c
             JOIN stack s ON s.hash = c.stack WHERE iteration = ? ORDER BY c.id"""
    return {"diagnosis": _diagnosis(db, iteration), "candidates": db.rows(sql, iteration)}


def candidates(db: Database) -> list[Row]:
    """Those that wait for a person first, then the newest."""
    return db.rows(
        f"""FROM (SELECT id, task, attempt, verdict, decision,
                         coalesce({WAITING}, false) AS waiting FROM candidates c)
            ORDER BY waiting DESC, CASE WHEN waiting THEN id ELSE -id END"""
    )


def card(db: Database, candidate: int) -> Row:
    """All that a decision needs."""
    if not (found := db.rows("FROM candidates WHERE id = ?", candidate)):
        raise InputError(f"There is no candidate {candidate}.")
    row = found[0]
    before = f"SELECT {RATE} FROM episode JOIN iteration i USING (policy) WHERE i.id = ?"
    earlier = "SELECT stack FROM candidate WHERE iteration = ? AND id < ? ORDER BY id DESC LIMIT 1"
    previous = db.rows(earlier, row["iteration"], candidate)
    spent = (
        "count(*) AS n, coalesce(sum(tokens), 0) AS tokens, coalesce(sum(seconds), 0) AS seconds"
    )
    calls = "(SELECT *, reply_tokens AS tokens FROM call WHERE iteration = ? AND attempt = ?)"
    played = "SELECT id, outcome, length FROM episode WHERE candidate = ? AND stack = ? ORDER BY id"
    return {
        **row,
        "body": stack(db, row["stack"]),
        "previous": stack(db, previous[0]["stack"]) if previous else None,
        "trials": [{**trial, "body": stack(db, trial["stack"])} for trial in row["trials"]],
        "diagnosis": _diagnosis(db, row["iteration"]),
        "before": db.row(f"{before} AND purpose = 'baseline' AND stack = base", row["iteration"]),
        "fired": fired(db, candidate, row["stack"]),
        "episodes": db.rows(played, candidate, row["stack"]),
        "policy_cost": db.row(f"SELECT {spent} FROM episode WHERE candidate = ?", candidate),
        "designer_cost": db.row(f"SELECT {spent} FROM {calls}", row["iteration"], row["attempt"]),
    }


def stack(db: Database, key: str) -> Any:
    return db.row("SELECT body FROM stack WHERE hash = ?", key)["body"]


def episodes(db: Database, search: str = "", before: int | None = None) -> list[Row]:
    """A page, newest first. `search` holds filters such as `outcome:won`, and text to find."""
    tests, words = ["id < ?"], []
    params: list[Any] = [before or 2**31 - 1]
    for word in search.split():
        key, _, value = word.partition(":")
        if value and key in ("id", "task", "outcome", "purpose", "split", "candidate", "stack"):
            exact = key in ("id", "candidate")
            tests.append(f"{key}::VARCHAR = ?" if exact else f"contains(lower({key}), lower(?))")
            params.append(value)
        elif value and key == "skill":
            tests.append("list_contains(skills::VARCHAR[], ?)")
            params.append(value)
        else:
            words.append(word)
    if words:
        found = (
            "SELECT episode FROM step WHERE contains(lower(action), ?) OR contains(lower(shown), ?)"
        )
        tests.append(f"(contains(lower(task), ?) OR id IN ({found}))")
        params += [" ".join(words).lower()] * 3
    return db.rows(
        f"""SELECT id, task, purpose, outcome, length, candidate FROM episode
            WHERE {" AND ".join(tests)} ORDER BY id DESC LIMIT {PAGE}""",
        *params,
    )


def episode(db: Database, number: int) -> Row:
    """An episode with the outline of its steps."""
    if not (found := db.rows("SELECT * EXCLUDE (legs) FROM episode WHERE id = ?", number)):
        raise InputError(f"There is no episode {number}.")
    steps = db.rows(
        """SELECT n, action[:300] AS action, shown[:300] AS shown, blocked IS NOT NULL AS blocked,
                  refused, json_array_length(changes) > 0 AS changed
           FROM step WHERE episode = ? ORDER BY n""",
        number,
    )
    sql = "SELECT id, title FROM skill WHERE list_contains(?::INTEGER[], id)"
    given = db.rows(sql, found[0]["skills"] or [])
    return {
        **clipped(found[0]),
        "body": stack(db, found[0]["stack"]),
        "steps": steps,
        "skills": given,
    }


def step(db: Database, number: int, n: int, whole: bool = False) -> Row:
    """Step `n` with its prompt; step 0 is the first observation."""
    if n:
        row = db.row("SELECT * EXCLUDE (data) FROM step WHERE episode = ? AND n = ?", number, n)
        row["prompt"] = load_prompt(db, number, n)
    else:
        start = db.row("SELECT start FROM episode WHERE id = ?", number)["start"]
        row = {"n": 0, **start, "made": start["made"]["text"], "shown": start["shown"]["text"]}
    return row if whole else dict(clipped(row))


def overview(db: Database) -> Row:
    return {
        "weaknesses": db.rows(
            """SELECT weakness, count(DISTINCT task) AS tasks, arg_max(text, id) AS text
               FROM diagnoses GROUP BY weakness ORDER BY tasks DESC, weakness"""
        ),
        "approved": db.rows(
            """SELECT c.id, wins, rollouts, s.body FROM candidates c
               JOIN stack s ON s.hash = c.stack WHERE decision = 'approved' ORDER BY c.id"""
        ),
        "iterations": db.rows(
            f"""SELECT i.id, i.task, i.round, coalesce(e.rollouts, 0) AS rollouts,
                      coalesce(b.wins, 0) AS wins, coalesce(b.n, 0) AS n,
                      coalesce(c.wins, 0) AS wins_after, coalesce(c.n, 0) AS n_after
               FROM iteration i
               LEFT JOIN ({BASELINES}) b USING (id)
               LEFT JOIN (SELECT iteration, count(*) AS rollouts FROM episode GROUP BY iteration) e
               ON e.iteration = i.id
               LEFT JOIN (SELECT iteration, sum(wins) AS wins, sum(rollouts) AS n FROM candidates
                          WHERE decision = 'approved' GROUP BY iteration) c ON c.iteration = i.id
               WHERE i.control IS NULL ORDER BY i.id"""
        ),
    }


def skills(db: Database) -> list[Row]:
    sql = "SELECT id, arm, enabled, stale, title FROM skills ORDER BY arm <> 'harnessed', arm, id"
    return db.rows(sql)


def skill(db: Database, number: int) -> Row:
    if not (found := db.rows("FROM skills WHERE id = ?", number)):
        raise InputError(f"There is no skill {number}.")
    return found[0]


def clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: clipped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clipped(item) for item in value]
    if isinstance(value, str) and len(value) > CLIP:
        left = len(value) - CLIP
        return f"{value[: CLIP // 2]}\n[… {left:,} characters left out …]\n{value[-CLIP // 2 :]}"
    return value


def _diagnosis(db: Database, iteration: int) -> Row | None:
    return next(iter(db.rows("FROM diagnosis WHERE iteration = ?", iteration)), None)
