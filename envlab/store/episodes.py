"""Episodes and their steps."""

import os.path
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from envlab.core.errors import InputError
from envlab.core.records import Action, Observation, Task
from envlab.harness.game import Episode, Outcome
from envlab.harness.layer import Change, Leg, Start, Step
from envlab.llm.reply import Reply
from envlab.store import chats, stacks
from envlab.store.database import Database, Record
from envlab.store.enums import Arm, Purpose

# In place of a policy's hash, for episodes that no policy of this session played.
IMPORTED_POLICY = "imported"
SOLUTION_POLICY = "solution"
TEACHER_POLICY = "teacher"
RANDOM_POLICY = "random walk"
ENDING = ("outcome", "score", "metrics", "error_source", "error_code", "error", "reason")
BASELINE = """purpose IN ('baseline', 'supervised') AND NOT outdated
              AND policy IS NOT DISTINCT FROM (SELECT policy FROM iteration WHERE id = $1)
              AND stack = (SELECT base FROM iteration WHERE id = $1)"""


@dataclass
class Rollout:
    """An episode with the policy's side of it: one reply a step."""

    episode: Episode
    policy: str | None = None  # the hash of model, prompt and sampling together
    model: str | None = None
    replies: list[Reply] = field(default_factory=list)
    seconds: float = 0.0
    version: str | None = None  # of what it was played on, once a session has taken it


class Links(Record):
    """What an episode was played for."""

    iteration: int | None = None
    candidate: int | None = None
    round: int | None = None


class EpisodeSummary(Links):
    """A stored episode without its steps."""

    id: int
    task: str
    purpose: Purpose
    stack: str
    seed: int
    outcome: Outcome
    length: int
    error_source: str | None
    error_code: str | None
    error: str | None
    model: str | None = None
    outdated: bool = False


class Player(Record):
    policy: str
    model: str | None
    failed: bool  # all its episodes ended in an error, so nothing rests on it yet

    @property
    def function(self) -> str | None:
        """The name of the Python function, if it is one."""
        return None if self.model else self.policy.partition("@")[0]


def save(
    db: Database, rollout: Rollout, task: Task, purpose: Purpose, links: Links | None = None
) -> int:
    """Store a rollout whose stack is stored, and return the episode's id."""
    episode = rollout.episode
    replies = rollout.replies
    read = max((reply.prompt_tokens for reply in replies), default=0)
    with db.transaction():
        number = db.insert(
            "episode",
            benchmark=episode.stack.benchmark,
            task=task.id,
            split=task.split,
            held_out=task.held_out,
            purpose=purpose,
            stack=episode.stack.hash,
            policy=rollout.policy,
            model=rollout.model,
            version=rollout.version,
            length=len(episode.steps),
            tokens=read + sum(reply.reply_tokens for reply in replies[-1:]),
            seconds=rollout.seconds,
            skills=replies[0].skills if replies else (),
            **{name: getattr(episode, name) for name in (*ENDING, "seed", "start", "legs")},
            **dict(links or Links()),
        )
        db.extend("step", _step_columns(number, rollout))
        if not task.held_out:  # a chat is kept only to be trained on
            chats.save(db, number, replies)
        tokens = enumerate((reply.trimmed for reply in replies), 1)
        if trims := [{"episode": number, "n": n, "tokens": cut} for n, cut in tokens if cut]:
            db.extend("trimming", trims)
    return number


def load(db: Database, number: int) -> Episode:
    """Return a stored episode as it was played."""
    if not (found := db.rows("FROM episode WHERE id = ?", number)):
        raise InputError(f"There is no episode {number}.")
    row = found[0]
    start = found[0]["start"]
    return Episode(
        stacks.load(db, row["stack"]),
        row["seed"],
        Start(Observation(**start["made"]), Observation(**start["shown"]), _changes(start)),
        [_step(step) for step in db.rows("FROM step WHERE episode = ? ORDER BY n", number)],
        list(map(_leg, row["legs"])),
        **{name: row[name] for name in ENDING},
    )


def losses(db: Database, ids: list[int]) -> list[Leg]:
    """Return the first leg of each of these episodes that was lost or ran out of steps."""
    sql = f"""SELECT legs FROM episode
              WHERE id IN ({listed(ids)}) AND outcome IN ('lost', 'truncated') ORDER BY id"""
    return [_leg(legs[0]) for legs in db.values(sql) if legs]


def listed(ids: list[int]) -> str:
    """Return ids for SQL's `IN`, which needs at least one. Only the store calls this."""
    return ", ".join(f"{number:d}" for number in [0, *ids])


def select(db: Database, where: str, *params: Any, order: str = "id") -> list[EpisodeSummary]:
    """Return the episodes that meet an SQL condition. Only the store calls this."""
    columns = ", ".join(EpisodeSummary.model_fields)
    sql = f"SELECT {columns} FROM episode WHERE {where} ORDER BY {order}"
    return db.records(EpisodeSummary, sql, *params)


def count(db: Database, *purposes: Purpose) -> int:
    """Count the episodes with these purposes, or all of them."""
    sql = "SELECT count(*) FROM episode WHERE list_contains(?, purpose)"
    return int(db.values(sql, list(purposes or Purpose))[0])


def player(db: Database, version: str | None = None) -> Player | None:
    """Return the policy that has played this session, or else the episodes of one version."""
    others = IMPORTED_POLICY, SOLUTION_POLICY, TEACHER_POLICY, RANDOM_POLICY
    sql = f"""SELECT policy, model, outcome = 'error' AS failed FROM episode
              WHERE purpose <> 'manual' AND policy NOT IN {others}
                AND if($1::VARCHAR IS NULL, NOT outdated, version = $1)
              ORDER BY failed, model IS NULL, id LIMIT 1"""
    return next(iter(db.records(Player, sql, version)), None)


def played(db: Database, stack: str, policy: str) -> list[EpisodeSummary]:
    """Return a policy's episodes on a stack that are not outdated, oldest first."""
    return select(db, "stack = ? AND policy = ? AND NOT outdated", stack, policy)


def of_candidate(db: Database, candidate: int, stack: str) -> list[EpisodeSummary]:
    """Return the episodes that validated a candidate at one strength."""
    return select(db, "candidate = ? AND stack = ?", candidate, stack)


def baseline(db: Database, iteration: int) -> list[EpisodeSummary]:
    """Return the episodes in which an iteration's policy played its base."""
    return select(db, BASELINE, iteration)


def baseline_ids(db: Database, iteration: int) -> list[int]:
    """Return the ids of the episodes that `baseline` returns."""
    return db.values(f"SELECT id FROM episode WHERE {BASELINE} ORDER BY id", iteration)


def first_observation(db: Database, number: int) -> str:
    """Return what the benchmark made when an episode began, after any Stage."""
    sql = "SELECT start->'made'->>'text' FROM episode WHERE id = ?"
    return str(db.values(sql, number)[0])


def of_rigging(
    db: Database, policy: str, bases: Sequence[str], iterations: Sequence[int]
) -> list[EpisodeSummary]:
    """Return a policy's baselines on `bases` and what `iterations` played, without errors."""
    where = """outcome <> 'error' AND NOT outdated AND (
               purpose = 'baseline' AND policy = $1 AND list_contains($2::VARCHAR[], stack)
               OR (purpose = 'validation' AND policy = $1
                   OR purpose IN ('supervised', 'placebo', 'antidote', 'probe', 'stress'))
                  AND list_contains($3::INTEGER[], iteration))"""
    return select(db, where, policy, list(bases), list(iterations))


def supervised(db: Database, iteration: int) -> list[EpisodeSummary]:
    """Return the episodes that an iteration played before a teacher."""
    return select(db, "iteration = ? AND purpose = 'supervised'", iteration)


def probes(db: Database, iteration: int) -> list[EpisodeSummary]:
    """Return the episodes that an iteration's designer asked for."""
    return select(db, "iteration = ? AND purpose = 'probe'", iteration)


def own_wins(db: Database, leg: Leg, control: Arm | None, most: int) -> list[list[Action]]:
    """Return the shortest action lists with which an arm's rigging has won a task."""
    sql = """SELECT legs->0->'actions' AS actions FROM episode
             WHERE benchmark = ? AND task = ? AND outcome = 'won' AND purpose <> 'training'
               AND NOT outdated
               AND iteration IN (SELECT id FROM iteration WHERE control IS NOT DISTINCT FROM ?)
             GROUP BY 1 ORDER BY json_array_length(actions), actions LIMIT ?"""
    found = db.values(sql, leg.benchmark, leg.task, control, most)
    return [[Action(**action) for action in actions] for actions in found]


def by_length(db: Database, stack: str, ids: Sequence[int]) -> list[EpisodeSummary]:
    """Return those of `ids` that were played on a stack, shortest first."""
    where = "stack = ? AND list_contains(?::INTEGER[], id)"
    return select(db, where, stack, list(ids), order="length, seed")


def shortest_wins(db: Database, iteration: int) -> list[EpisodeSummary]:
    """Return an iteration's shortest win on each stack."""
    first = "row_number() OVER (PARTITION BY stack ORDER BY length, id) = 1"
    return select(db, f"iteration = ? AND outcome = 'won' QUALIFY {first}", iteration)


def distinct_wins(db: Database, ids: Sequence[int]) -> list[EpisodeSummary]:
    """Return the wins among `ids`, without those that repeat an earlier one's actions."""
    first = "row_number() OVER (PARTITION BY stack, legs ORDER BY id) = 1"
    where = f"list_contains(?::INTEGER[], id) AND outcome = 'won' QUALIFY {first}"
    return select(db, where, list(ids))


def require_training(db: Database, ids: Sequence[int]) -> None:
    """Raise `InputError` if one of these episodes is of a held-out task."""
    for episode in select(db, "held_out AND list_contains(?::INTEGER[], id)", list(ids)):
        raise InputError(f"Episode {episode.id} is of {episode.task}, which is held out.")


def _step_columns(episode: int, rollout: Rollout) -> Iterator[dict[str, Any]]:
    before = ""
    copied = ("sent", "ran", "blocked", "refused", "reward", "terminated", "changes")
    for n, step in enumerate(rollout.episode.steps, 1):
        reply = rollout.replies[n - 1] if rollout.replies else Reply("", "", "")
        extends = reply.prompt.startswith(before)
        kept = len(before if extends else os.path.commonprefix([before, reply.prompt]))  # noqa: RUF071
        before = reply.prompt
        truncated = {"truncated": True} if step.truncated else {}
        yield {
            "episode": episode,
            "n": n,
            "action": str(step.sent),
            "made": step.made.text,
            "shown": step.shown.text,
            "data": {"made": step.made.data, "shown": step.shown.data, **truncated},
            "prompt_kept": kept,
            "prompt_added": reply.prompt[kept:],
            "reply": reply.raw,
            **reply.cost,
            **{name: getattr(step, name) for name in copied},
        }


def _leg(stored: dict[str, Any]) -> Leg:
    return Leg(**{**stored, "actions": [Action(**action) for action in stored["actions"]]})


def _step(row: dict[str, Any]) -> Step:
    made, shown = (Observation(row[side], row["data"][side]) for side in ("made", "shown"))
    copied = {name: row[name] for name in ("blocked", "refused", "reward", "terminated")}
    copied["truncated"] = row["data"].get("truncated", False)
    ran = row["ran"] and Action(**row["ran"])
    return Step(Action(**row["sent"]), ran, made, shown, changes=_changes(row), **copied)


def _changes(row: dict[str, Any]) -> tuple[Change, ...]:
    return tuple(Change(**change) for change in row["changes"])
