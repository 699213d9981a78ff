"""What the designer said: its model's calls, and its diagnoses."""

from dataclasses import dataclass, field
from typing import Any

from envlab.llm.reply import Reply
from envlab.store import support
from envlab.store.database import Database

Cite = tuple[int, int]  # an episode's id and a step, counted from 1


@dataclass(frozen=True)
class Diagnosis:
    """What the policy is bad at on one task."""

    weakness: str  # a short name, by which tasks are counted together
    text: str  # the designer's own words
    fact: str  # what code has found
    cites: tuple[Cite, ...]
    antidote: str = ""  # one line of advice against the weakness
    notes: dict[str, Any] = field(default_factory=dict)  # JSON, that its proposer reads back


def save_call(
    db: Database, reply: Reply, model: str, seed: int, iteration: int | None, attempt: int | None
) -> None:
    """Store one request to the designer model, with its reply and cost."""
    texts = {"model": model, "prompt": reply.prompt, "reply": reply.raw}
    db.insert("call", iteration=iteration, attempt=attempt, seed=seed, **texts, **reply.cost)


def save_diagnosis(db: Database, iteration: int, diagnosis: Diagnosis) -> None:
    """Store an iteration's diagnosis, in place of any earlier one."""
    columns = {name: value for name, value in vars(diagnosis).items() if name != "antidote"}
    with db.transaction():
        if earlier := db.values("SELECT id FROM diagnosis WHERE iteration = ?", iteration):
            db.update("diagnosis", earlier[0], **columns)
        else:
            db.insert("diagnosis", iteration=iteration, **columns)
        if diagnosis.antidote:
            support.save(db, iteration, None, support.Support(antidote=diagnosis.antidote))


def diagnosis(db: Database, iteration: int) -> Diagnosis | None:
    """Return an iteration's diagnosis, if it has one yet."""
    sql = """SELECT *, (SELECT coalesce(arg_max(antidote, id), '') FROM support
                        WHERE iteration = $1) AS antidote FROM diagnosis WHERE iteration = $1"""
    return next(iter(db.records(Diagnosis, sql, iteration)), None)


def tokens(db: Database) -> int:
    """Return what the designer has read and written. If a server does not say, it is guessed."""
    sql = """SELECT coalesce(sum(if(prompt_tokens > 0, prompt_tokens + reply_tokens,
                                    (length(prompt) + length(reply)) // 4)), 0) FROM call"""
    return int(db.values(sql)[0])
