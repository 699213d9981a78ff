"""Labels: the action to learn in each state of an episode."""

from collections.abc import Sequence

from envlab.core.records import Action
from envlab.store import episodes
from envlab.store.database import Database, Record
from envlab.store.episodes import EpisodeSummary


class Label(Record):
    n: int  # it is for the state before this step
    sent: Action
    admissible: list[Action] | None


class LabelledStep(Record):
    episode: int
    label: Action
    sent: Action | None  # None if the episode was stopped before this step
    shown: str  # before it


def save(db: Database, episode: int, labels: Sequence[Label]) -> None:
    """Store an episode's labels. Those of a held-out task are refused."""
    episodes.require_training(db, [episode])
    db.extend(
        "label",
        [{"episode": episode, "action": str(label.sent), **dict(label)} for label in labels],
    )


def of_episode(db: Database, episode: int) -> list[Label]:
    """Return an episode's labels, by step."""
    return db.records(Label, "FROM label WHERE episode = ? ORDER BY n", episode)


def steps(db: Database, ids: Sequence[int]) -> list[LabelledStep]:
    """Return the labelled steps of these episodes, with the start of each observation."""
    sql = """WITH own AS (FROM step WHERE episode IN (SELECT unnest($1::INTEGER[])))
             SELECT l.episode, l.sent AS label, s.sent,
                    coalesce(b.shown, e.start->'shown'->>'text')[:2000] AS shown
             FROM label l JOIN episode e ON e.id = l.episode
             LEFT JOIN own s ON s.episode = l.episode AND s.n = l.n
             LEFT JOIN own b ON b.episode = l.episode AND b.n = l.n - 1
             WHERE l.episode IN (SELECT unnest($1::INTEGER[])) ORDER BY l.episode, l.n"""
    return db.records(LabelledStep, sql, list(ids))


def followed(db: Database, ids: Sequence[int]) -> set[int]:
    """Return those of the episodes that the policy has won by doing just what a teacher would."""
    sql = """SELECT e.id FROM episode e
             JOIN label l ON l.episode = e.id
             LEFT JOIN step s ON s.episode = e.id AND s.n = l.n
             WHERE e.id IN (SELECT unnest(?::INTEGER[]))
               AND purpose = 'supervised' AND outcome = 'won' AND model IS NOT NULL
             GROUP BY e.id HAVING bool_and(s.action IS NOT DISTINCT FROM l.action)"""
    return set(db.values(sql, list(ids)))


def by_teachers(db: Database, iterations: Sequence[int]) -> list[EpisodeSummary]:
    """Return the episodes of these iterations that a teacher has labelled or played."""
    where = """list_contains(?::INTEGER[], iteration) AND purpose IN ('supervised', 'training')
               AND id IN (SELECT episode FROM label)"""
    return episodes.select(db, where, list(iterations))
