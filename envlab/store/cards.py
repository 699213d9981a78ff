"""The review card: a candidate with all that a decision on it needs."""

from collections import Counter

from envlab.core.rate import Rate
from envlab.harness.stack import Stack
from envlab.store import candidates, designer, episodes, overview, stacks
from envlab.store.candidates import Candidate, Trial
from envlab.store.database import Database, Record
from envlab.store.designer import Diagnosis

COST = "count(*) AS n, coalesce(sum(tokens), 0) AS tokens, coalesce(sum(seconds), 0) AS seconds"


class Cost(Record):
    n: int  # episodes, or calls
    tokens: int
    seconds: float


class CardTrial(Trial):
    body: Stack


class Card(Candidate):
    trials: tuple[CardTrial, ...]
    previous: Stack | None  # the iteration's candidate before this one
    diagnosis: Diagnosis | None
    before: Rate  # on the base
    fired: dict[str, int]
    episodes: list[episodes.EpisodeSummary]
    policy_cost: Cost
    designer_cost: Cost


def get(db: Database, number: int) -> Card:
    """Return a candidate's card, or raise `InputError`."""
    one = candidates.get(db, number)
    earlier = [c.body for c in candidates.of_iteration(db, one.iteration) if c.id < number]
    played = f"SELECT {COST} FROM episode WHERE candidate = ?"
    calls = f"""SELECT {COST} FROM (SELECT *, reply_tokens AS tokens FROM call)
                WHERE iteration = ? AND attempt = ?"""
    trials = [CardTrial(**dict(trial), body=stacks.load(db, trial.stack)) for trial in one.trials]
    return Card(
        **{**dict(one), "trials": trials},
        previous=earlier[-1] if earlier else None,
        diagnosis=designer.diagnosis(db, one.iteration),
        before=overview.baseline(db, one.iteration),
        fired=fired(db, one),
        episodes=episodes.of_candidate(db, number, one.stack),
        policy_cost=db.records(Cost, played, number)[0],
        designer_cost=db.records(Cost, calls, one.iteration, one.attempt)[0],
    )


def fired(db: Database, candidate: Candidate) -> dict[str, int]:
    """Count how often each hook changed something in a candidate's rollouts."""
    ids = [episode.id for episode in episodes.of_candidate(db, candidate.id, candidate.stack)]
    among = "BETWEEN $1 AND $2 AND list_contains($3::INTEGER[]"  # the range spares a whole scan
    sql = f"""SELECT start->'changes' FROM episode WHERE id {among}, id)
              UNION ALL SELECT changes FROM step WHERE episode {among}, episode)"""
    changes = db.values(sql, min(ids, default=0), max(ids, default=0), ids)
    return Counter(f"{c['layer']}: {c['hook']}" for listed in changes for c in listed)
