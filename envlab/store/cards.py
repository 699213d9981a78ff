"""The review card: a candidate with all that a decision on it needs."""

from collections import Counter

from envlab.core.rate import Rate
from envlab.core.text import clipped
from envlab.harness.stack import Stack, Stage
from envlab.store import candidates, designer, episodes, stacks
from envlab.store.candidates import Candidate, Trial
from envlab.store.database import Database, Record
from envlab.store.designer import Diagnosis
from envlab.store.enums import Purpose
from envlab.store.iterations import STANDING

COST = "count(*) AS n, coalesce(sum(tokens), 0) AS tokens, coalesce(sum(seconds), 0) AS seconds"

SAMPLES = 5


class Cost(Record):
    n: int  # episodes, or calls
    tokens: int
    seconds: float


class CardTrial(Trial):
    body: Stack


class MistakeSample(Record):
    """A step of the policy's, and what the teacher would have done in its place."""

    task: str
    episode: int
    step: int
    opening: str  # the episode's first observation, which states the task
    before: str  # the observation
    action: str
    label: str | None  # None where no teacher has watched
    after: str  # what it was shown then


class Stages(Record):
    """All the stacks that were made for one weakness in one round."""

    candidates: list[int]
    conditions: list[str]  # of stress, the commonest first. With none, Stages were cut at mistakes
    observed: int  # tasks in the round
    shortest: int  # actions of a Stage
    longest: int
    labels: int
    corrections: int  # labels that differ from what was played
    samples: list[MistakeSample]


class Card(Candidate):
    stages: Stages | None  # for a card of many Stages that a teacher has won
    trials: tuple[CardTrial, ...]
    previous: Stack | None  # the iteration's candidate before this one
    diagnosis: Diagnosis | None
    before: Rate  # on the base
    baseline: list[episodes.EpisodeSummary]
    mistake: MistakeSample | None  # the first step that the diagnosis cites
    opening: str  # the first observation of the base, and then of the candidate, if it was played
    start: str
    fired: dict[str, int]
    episodes: list[episodes.EpisodeSummary]
    policy_cost: Cost
    designer_cost: Cost
    probes: int  # episodes that the designer asked for, on this task


def get(db: Database, number: int) -> Card:
    """Return a candidate's card, or raise `InputError`."""
    candidate = candidates.get(db, number)
    earlier = [c.body for c in candidates.of_iteration(db, candidate.iteration) if c.id < number]
    played = f"SELECT {COST} FROM episode WHERE candidate = ?"
    calls = f"""SELECT {COST} FROM (SELECT *, reply_tokens AS tokens FROM call)
                WHERE iteration = ? AND attempt = ?"""
    trials = [
        CardTrial(**dict(trial), body=stacks.load(db, trial.stack)) for trial in candidate.trials
    ]
    before = episodes.baseline(db, candidate.iteration)
    after = episodes.of_candidate(db, number, candidate.stack)
    return Card(
        **{**dict(candidate), "trials": trials},
        stages=_stages(db, candidate) if candidate.card and _is_taught(after) else None,
        previous=earlier[-1] if earlier else None,
        diagnosis=designer.diagnosis(db, candidate.iteration),
        before=Rate.of(episode.outcome for episode in before),
        baseline=before,
        mistake=next(iter(_mistakes(db, [candidate.iteration])), None),
        opening=_first_observation(db, before),
        start=_first_observation(db, after),
        fired=fired(db, candidate),
        episodes=after,
        policy_cost=db.records(Cost, played, number)[0],
        probes=len(episodes.probes(db, candidate.iteration)),
        designer_cost=db.records(Cost, calls, candidate.iteration, candidate.attempt)[0],
    )


def fired(db: Database, candidate: Candidate) -> dict[str, int]:
    """Count how often each hook changed something in a candidate's rollouts."""
    ids = [episode.id for episode in episodes.of_candidate(db, candidate.id, candidate.stack)]
    among = "BETWEEN $1 AND $2 AND list_contains($3::INTEGER[]"  # the range spares a whole scan
    sql = f"""SELECT from_json(changes, '[{{"layer": "VARCHAR", "hook": "VARCHAR"}}]') FROM (
                  SELECT start->'changes' AS changes FROM episode WHERE id {among}, id)
                  UNION ALL SELECT changes FROM step WHERE episode {among}, episode))"""
    changes = db.values(sql, min(ids, default=0), max(ids, default=0), ids)
    return Counter(f"{c['layer']}: {c['hook']}" for listed in changes for c in listed)


def _is_taught(played: list[episodes.EpisodeSummary]) -> bool:
    return any(episode.purpose is Purpose.TRAINING for episode in played)


def _first_observation(db: Database, played: list[episodes.EpisodeSummary]) -> str:
    return str(clipped(episodes.first_observation(db, played[0].id))) if played else ""


def _mistakes(db: Database, iterations: list[int]) -> list[MistakeSample]:
    found = []
    cites = """SELECT (cites->0->>0)::INTEGER AS episode, (cites->0->>1)::INTEGER AS step
               FROM diagnosis WHERE list_contains(?::INTEGER[], iteration) AND episode IS NOT NULL
               ORDER BY iteration"""
    sql = """SELECT e.task, s.episode, s.n AS step, s.action[:1000] AS action, l.action AS label,
                    (e.start->'shown'->>'text')[-1000:] AS opening,
                    coalesce(b.shown, e.start->'shown'->>'text')[-1000:] AS before,
                    s.shown[:1000] AS after
             FROM (FROM step WHERE episode = $1 AND n = $2) s JOIN episode e ON e.id = $1
             LEFT JOIN label l ON l.episode = $1 AND l.n = $2
             LEFT JOIN (FROM step WHERE episode = $1 AND n = $2 - 1) b ON true"""
    for cite in db.rows(cites, iterations):
        found += db.records(MistakeSample, sql, cite["episode"], cite["step"])
    return found


def _stages(db: Database, first: Candidate) -> Stages:
    every = candidates.on_card(db, first.id)
    iterations = [candidate.iteration for candidate in every]
    [counts] = db.rows(
        f"""FROM (SELECT count(*) AS labels, count(*) FILTER (l.action <> s.action) AS corrections
                 FROM label l JOIN step s USING (episode, n) WHERE episode IN
                     (SELECT id FROM episode WHERE list_contains(?::INTEGER[], iteration))),
                (SELECT count(*) AS observed FROM iteration WHERE baseline IS NOT NULL
                   AND {STANDING} AND round = ? AND control IS NOT DISTINCT FROM ?)""",
        *(iterations, first.round, first.control),
    )
    conditions = f"""SELECT notes->>'condition' AS name FROM diagnosis
                     WHERE list_contains(?::INTEGER[], iteration) AND name IS NOT NULL
                     GROUP BY name ORDER BY count(*) DESC, name LIMIT {SAMPLES}"""
    lengths = [
        len(c.actions)
        for candidate in every
        for c in candidate.body.components
        if isinstance(c, Stage)
    ]
    return Stages(
        candidates=[candidate.id for candidate in every],
        conditions=db.values(conditions, iterations),
        shortest=min(lengths, default=0),
        longest=max(lengths, default=0),
        samples=_mistakes(db, iterations[:: max(1, len(every) // SAMPLES)][:SAMPLES]),
        **counts,
    )
