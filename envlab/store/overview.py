"""Counts and rates over a whole session."""

from envlab.core.rate import Rate
from envlab.store.candidates import APPROVED, WAITING
from envlab.store.database import Database, Record
from envlab.store.iterations import Iteration

BASELINES = """SELECT i.id, count(*) FILTER (outcome = 'won') AS wins,
                      count(*) FILTER (outcome <> 'error') AS n
               FROM iteration i JOIN episode USING (policy)
               WHERE purpose = 'baseline' AND stack = base GROUP BY ALL"""


class Failure(Record):
    task: str
    error: str


class Summary(Record):
    db: str
    tasks: int
    done: int
    iterations: int
    candidates: int
    accepted: int
    approved: int
    waiting: int
    episodes: int
    won: int
    errors: int
    failed: list[Failure]


class IterationRates(Iteration):
    before: Rate  # on the base
    after: Rate  # on its approved candidates
    rollouts: int


class Weakness(Record):
    weakness: str
    tasks: int
    text: str  # of its newest diagnosis


def summary(db: Database) -> Summary:
    """Count the session's tasks, candidates and episodes, and list what errors stopped."""
    [counts] = db.rows(
        f"""FROM (SELECT count(DISTINCT task) AS tasks, count(*) FILTER (phase = 'done') AS done,
                         count(*) AS iterations FROM iterations),
            (SELECT count(*) AS candidates, count(*) FILTER (verdict = 'accept') AS accepted,
                    count(*) FILTER ({APPROVED}) AS approved,
                    count(*) FILTER ({WAITING}) AS waiting FROM candidates c),
            (SELECT count(*) AS episodes, count(*) FILTER (outcome = 'won') AS won,
                    count(*) FILTER (outcome = 'error') AS errors FROM episode)"""
    )
    failed = db.records(Failure, "FROM iteration WHERE error IS NOT NULL ORDER BY id")
    return Summary(db=str(db.path), failed=failed, **counts)


def baseline(db: Database, iteration: int) -> Rate:
    """Return how often an iteration's policy won its base."""
    return next(iter(db.records(Rate, f"FROM ({BASELINES}) WHERE id = ?", iteration)), Rate(0, 0))


def rates(db: Database) -> list[IterationRates]:
    """Return all iterations with their success and cost, oldest first."""
    sql = f"""SELECT i.*, coalesce(e.n, 0) AS rollouts,
                     {{'wins': coalesce(b.wins, 0), 'n': coalesce(b.n, 0)}} AS before,
                     {{'wins': coalesce(a.wins, 0), 'n': coalesce(a.n, 0)}} AS after
              FROM iterations i LEFT JOIN ({BASELINES}) b USING (id)
              LEFT JOIN (SELECT iteration AS id, count(*) AS n FROM episode GROUP BY 1) e USING (id)
              LEFT JOIN (SELECT iteration AS id, sum(wins) AS wins, sum(rollouts) AS n
                         FROM candidates c WHERE {APPROVED} GROUP BY 1) a USING (id) ORDER BY id"""
    return db.records(IterationRates, sql)


def weaknesses(db: Database) -> list[Weakness]:
    """Return the diagnosed weaknesses, those of the most tasks first."""
    sql = """SELECT weakness, count(DISTINCT task) AS tasks, arg_max(text, id) AS text
             FROM diagnoses GROUP BY weakness ORDER BY tasks DESC, weakness"""
    return db.records(Weakness, sql)
