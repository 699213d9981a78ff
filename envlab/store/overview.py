"""Counts and rates over a whole session."""

from envlab.core.rate import Rate
from envlab.harness.game import Outcome
from envlab.store import iterations, meta
from envlab.store.candidates import APPROVED, WAITING
from envlab.store.database import Database, Record
from envlab.store.iterations import READY, STANDING, Iteration, RoundProgress

STRIP = 32  # outcomes of one task that a screen shows
PASSING = 0.8  # success, from which a policy has little left to learn from the bare tasks
BASELINES = f"""SELECT i.id, count(*) FILTER (outcome = 'won') AS wins,
                      count(*) FILTER (outcome <> 'error') AS n,
                      list(outcome ORDER BY episode.id)[:{STRIP}] AS outcomes
               FROM iteration i JOIN episode USING (policy)
               WHERE purpose IN ('baseline', 'supervised') AND stack = base
                 AND NOT episode.outdated GROUP BY ALL"""


class Failure(Record):
    task: str
    error: str


class Summary(Record):
    db: str
    tasks: int
    done: int
    iterations: int
    ready: int  # iterations on which the rigger can go on
    progress: RoundProgress
    candidates: int
    accepted: int
    approved: int
    waiting: int
    episodes: int
    won: int
    errors: int
    trimmed: int  # prompts
    failed: list[Failure]
    warnings: list[str]


class Milestones(Record):
    """How far a session has come."""

    passes: bool  # its policy's own score is `PASSING`
    stressed: bool
    trained: bool
    arms_scored: bool
    skills: int


class IterationRates(Iteration):
    before: Rate  # on the base
    after: Rate  # on its approved candidates
    rollouts: int
    outcomes: list[Outcome]  # the first ones on the base


class WeaknessCount(Record):
    weakness: str
    tasks: int
    fact: str  # of its newest diagnosis


class WeaknessShare(Record):
    round: int
    weakness: str
    tasks: int
    observed: int  # tasks in that round


def summary(db: Database) -> Summary:
    """Count the session's tasks, candidates and episodes, and list what errors stopped."""
    [counts] = db.rows(
        f"""FROM (SELECT count(DISTINCT task) AS tasks, count(*) FILTER (phase = 'done') AS done,
                         count(*) FILTER ({READY}) AS ready, count(*) AS iterations
                  FROM iterations WHERE NOT outdated),
            (SELECT count(*) AS candidates, count(*) FILTER (verdict = 'accept') AS accepted,
                    count(*) FILTER ({APPROVED}) AS approved,
                    count(*) FILTER ({WAITING}) AS waiting FROM candidates c WHERE NOT outdated),
            (SELECT count(*) AS episodes, count(*) FILTER (outcome = 'won') AS won,
                    count(*) FILTER (outcome = 'error') AS errors FROM episode WHERE NOT outdated),
            (SELECT count(*) AS trimmed FROM trimming
             WHERE episode IN (SELECT id FROM episode WHERE NOT outdated))"""
    )
    stopped = "FROM iteration WHERE error IS NOT NULL AND NOT outdated ORDER BY id"
    failed = db.records(Failure, stopped)
    return Summary(
        db=str(db.path),
        progress=iterations.progress(db),
        failed=failed,
        warnings=warnings(db),
        **counts,
    )


def milestones(db: Database) -> Milestones:
    """Return how far the session has come."""
    sql = f"""SELECT (SELECT coalesce(avg((outcome = 'won')::INTEGER), 0) FROM measurements
                      WHERE outcome <> 'error') >= {PASSING} AS passes,
                     EXISTS (FROM stress) AS stressed,
                     EXISTS (FROM imitation WHERE NOT outdated)
                         OR EXISTS (FROM gradient WHERE NOT outdated) AS trained,
                     EXISTS (FROM scores) AS arms_scored,
                     (SELECT count(*) FROM skill) AS skills"""
    return db.records(Milestones, sql)[0]


def warnings(db: Database) -> list[str]:
    """Return what was said before the work began, such as which tasks are set aside."""
    return [line for lines in (meta.WARNINGS.get(db) or {}).values() for line in lines]


def warn(db: Database, subject: str, lines: list[str]) -> None:
    """Store warnings in place of the earlier ones on their subject."""
    with db.transaction():
        stored = meta.WARNINGS.get(db) or {}
        if stored.get(subject, []) != lines:
            meta.WARNINGS.set(db, stored | {subject: lines})


def rates(db: Database) -> list[IterationRates]:
    """Return all iterations with their success and cost, oldest first."""
    sql = f"""SELECT i.*, coalesce(e.n, 0) AS rollouts, coalesce(b.outcomes, []) AS outcomes,
                     {{'wins': coalesce(b.wins, 0), 'n': coalesce(b.n, 0)}} AS before,
                     {{'wins': coalesce(a.wins, 0), 'n': coalesce(a.n, 0)}} AS after
              FROM iterations i LEFT JOIN ({BASELINES}) b USING (id)
              LEFT JOIN (SELECT iteration AS id, count(*) AS n FROM episode GROUP BY 1) e USING (id)
              LEFT JOIN (SELECT iteration AS id, sum(wins) AS wins, sum(rollouts) AS n
                         FROM candidates c WHERE {APPROVED} GROUP BY 1) a USING (id)
              WHERE NOT i.outdated ORDER BY id"""
    return db.records(IterationRates, sql)


def weaknesses(db: Database) -> list[WeaknessCount]:
    """Return the diagnosed weaknesses, those of the most tasks first."""
    sql = """SELECT weakness, count(DISTINCT task) AS tasks, arg_max(fact, id) AS fact
             FROM diagnoses WHERE iteration IN (SELECT id FROM iteration WHERE control IS NULL)
               AND NOT outdated
             GROUP BY weakness ORDER BY tasks DESC, weakness"""
    return db.records(WeaknessCount, sql)


def weaknesses_by_round(db: Database) -> list[WeaknessShare]:
    """Return how many tasks showed each weakness in each round, with zeros where none did."""
    sql = f"""WITH seen AS (SELECT round, task, weakness FROM iteration i
                            LEFT JOIN diagnosis d ON d.iteration = i.id
                            WHERE control IS NULL AND baseline IS NOT NULL AND {STANDING})
              SELECT round, w.weakness, count(DISTINCT task) AS observed,
                     count(DISTINCT task) FILTER (seen.weakness = w.weakness) AS tasks
              FROM seen, (SELECT DISTINCT weakness FROM seen WHERE weakness IS NOT NULL) w
              GROUP BY ALL ORDER BY round, w.weakness"""
    return db.records(WeaknessShare, sql)
