"""Episodes and stacks, into the session and out again."""

import os.path
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from envlab.core.errors import InputError
from envlab.core.records import Action, Observation, Task
from envlab.harness.game import Episode
from envlab.harness.layer import Change, Leg, Start, Step
from envlab.harness.stack import Stack
from envlab.store import Row
from envlab.store.database import Database

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Purpose = Literal["baseline", "validation", "training", "evaluation", "manual"]


@dataclass(frozen=True)
class Choice:
    """A token that the model chose after `position` others."""

    position: int
    token: int
    allowed: "NDArray[np.uint8]"  # a bit for each token that it could have chosen
    log_probability: float = 0.0


@dataclass(frozen=True)
class Trace:
    """A prompt and its reply as tokens, for training. It is never stored."""

    tokens: Sequence[int]
    choices: list[Choice]


@dataclass(frozen=True)
class Reply:
    """What a model wrote, and what that cost."""

    text: str
    raw: str  # its thought included
    prompt: str  # exactly as the model read it
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0.0
    skills: tuple[int, ...] = ()  # the ids of those in the prompt
    trace: Trace | None = None


@dataclass
class Rollout:
    """An episode with the policy's side of it: one reply a step."""

    episode: Episode
    policy: str | None = None  # the hash of model, prompt and sampling together
    model: str | None = None
    replies: list[Reply] = field(default_factory=list)
    seconds: float = 0.0


def save_stack(db: Database, stack: Stack) -> str:
    key = stack.hash
    with db.transaction():
        if not db.rows("SELECT 1 FROM stack WHERE hash = ?", key):
            db.extend("stack", [{"hash": key, "body": stack.model_dump()}])
    return key


def load_stack(db: Database, key: str) -> Stack:
    return Stack.model_validate(db.row("SELECT body FROM stack WHERE hash = ?", key)["body"])


def save_rollout(db: Database, rollout: Rollout, task: Task, purpose: Purpose, **links: Any) -> int:
    """Its stack must have been saved. `links` are its iteration and candidate."""
    episode, replies = rollout.episode, rollout.replies
    copied = ("seed", "outcome", "score", "error_source", "error_code", "error")
    steps = _step_rows(episode, replies)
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
            length=len(steps),
            tokens=read + sum(reply.reply_tokens for reply in replies[-1:]),
            seconds=rollout.seconds,
            skills=replies[0].skills if replies else (),
            **{name: getattr(episode, name) for name in (*copied, "start", "legs", "metrics")},
            **links,
        )
        db.extend("step", [{"episode": number, **step} for step in steps])
    return number


def load_episode(db: Database, number: int) -> Episode:
    found = db.rows("FROM episode WHERE id = ?", number)
    if not found:
        raise InputError(f"There is no episode {number}.")
    row, start = found[0], found[0]["start"]
    copied = ("outcome", "score", "metrics", "error_source", "error_code", "error")
    return Episode(
        load_stack(db, row["stack"]),
        row["seed"],
        Start(Observation(**start["made"]), Observation(**start["shown"]), _changes(start)),
        [_step(step) for step in db.rows("FROM step WHERE episode = ? ORDER BY n", number)],
        [Leg(**{**leg, "actions": [Action(**a) for a in leg["actions"]]}) for leg in row["legs"]],
        **{name: row[name] for name in copied},
    )


def load_prompt(db: Database, episode: int, n: int) -> str:
    prompt = ""
    sql = "SELECT prompt_kept, prompt_added FROM step WHERE episode = ? AND n <= ? ORDER BY n"
    for step in db.rows(sql, episode, n):
        prompt = prompt[: step["prompt_kept"]] + step["prompt_added"]
    return prompt


def _step_rows(episode: Episode, replies: list[Reply]) -> list[Row]:
    rows, before = [], ""
    copied = ("sent", "ran", "blocked", "refused", "reward", "terminated", "changes")
    for n, step in enumerate(episode.steps, 1):
        reply = replies[n - 1] if replies else Reply("", "", "")
        extends = reply.prompt.startswith(before)
        kept = len(before if extends else os.path.commonprefix([before, reply.prompt]))  # noqa: RUF071
        before = reply.prompt
        rows.append(
            {
                "n": n,
                "action": str(step.sent),
                "made": step.made.text,
                "shown": step.shown.text,
                "data": {"made": step.made.data, "shown": step.shown.data},
                "prompt_kept": kept,
                "prompt_added": reply.prompt[kept:],
                "reply": reply.raw,
                "prompt_tokens": reply.prompt_tokens,
                "reply_tokens": reply.reply_tokens,
                "seconds": reply.seconds,
                **{name: getattr(step, name) for name in copied},
            }
        )
    return rows


def _step(row: Row) -> Step:
    return Step(
        Action(**row["sent"]),
        row["ran"] and Action(**row["ran"]),
        Observation(row["made"], row["data"]["made"]),
        Observation(row["shown"], row["data"]["shown"]),
        row["blocked"],
        row["refused"],
        row["reward"],
        row["terminated"],
        _changes(row),
    )


def _changes(row: Row) -> tuple[Change, ...]:
    return tuple(Change(**change) for change in row["changes"])
