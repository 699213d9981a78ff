"""Episodes in pieces that fit a screen: a page of them, an iteration's, an outline, a step."""

from typing import Any

from envlab.core.records import Action
from envlab.core.text import clipped
from envlab.harness.game import Outcome
from envlab.harness.layer import Change
from envlab.harness.stack import Stack
from envlab.store import candidates, designer, episodes, messages, stacks
from envlab.store.candidates import Candidate
from envlab.store.database import Database, Record
from envlab.store.designer import Diagnosis
from envlab.store.episodes import EpisodeSummary
from envlab.store.messages import AgentMessage

PAGE = 40  # episodes
MOVES = 12  # episodes
FILTERS = {
    **{k: f"list_contains(string_split(?, ','), {k}::VARCHAR)" for k in ("id", "candidate")},
    **{
        k: f"contains(lower({k}), lower(?))"
        for k in ("task", "outcome", "purpose", "split", "stack")
    },
    "weakness": "id IN (SELECT episode FROM sign WHERE weakness = ?)",
    "reason": "lower(replace(reason, ' ', '_')) = lower(?)",
    "held_out": "held_out::VARCHAR = ?",
    "outdated": "outdated::VARCHAR = ?",
    "skill": "list_contains(skills::VARCHAR[], ?)",
}


class StepOutline(Record):
    n: int
    action: str
    shown: str
    blocked: bool
    refused: bool
    changed: bool


class EpisodeOutline(EpisodeSummary):
    reason: str | None
    body: Stack
    steps: list[StepOutline]
    skills: dict[int, str]  # the title of each that the policy was given


class Moves(Record):
    """An episode as its first actions."""

    id: int
    outcome: Outcome
    actions: list[str]


class IterationDetail(Record):
    diagnosis: Diagnosis | None
    candidates: list[Candidate]
    baseline: list[int]  # its episodes
    moves: list[Moves]  # of the first of them
    messages: list[AgentMessage]


class StepDetail(Record):
    """The first observation is step 0, and has no action."""

    n: int
    made: str
    shown: str
    changes: tuple[Change, ...]
    action: str = ""
    label: str | None = None  # the action to learn in its place
    ran: Action | None = None
    refused: bool = False
    reward: float = 0.0
    terminated: bool = False
    prompt: str = ""
    reply: str = ""
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0.0


def page(db: Database, search: str = "", before: int | None = None) -> list[EpisodeSummary]:
    """Return episodes, newest first. `search` holds filters like `outcome:won`, and text."""
    tests = ["id < ?"]
    words = []
    params: list[Any] = [before or 2**31 - 1]
    for word in search.split():
        key, _, value = word.partition(":")
        if value and key in FILTERS:
            tests.append(FILTERS[key])
            params.append(value)
        else:
            words.append(word)
    if words:
        steps = "FROM step WHERE contains(lower(action), ?) OR contains(lower(shown), ?)"
        tests.append(f"(contains(lower(task), ?) OR id IN (SELECT episode {steps}))")
        params += [" ".join(words).lower()] * 3
    return episodes.select(db, " AND ".join(tests), *params, order=f"id DESC LIMIT {PAGE}")


def moves(db: Database, ids: list[int]) -> list[Moves]:
    """Return the first episodes of `ids`, each with its first actions."""
    listed = episodes.listed(ids[:MOVES])
    sql = f"""SELECT id, outcome, coalesce(actions, []) AS actions FROM episode LEFT JOIN (
                  SELECT episode AS id, list(action[:40] ORDER BY n) AS actions FROM step
                  WHERE episode IN ({listed}) AND n <= 40 GROUP BY 1) USING (id)
              WHERE id IN ({listed}) ORDER BY id"""
    return db.records(Moves, sql)


def iteration(db: Database, number: int) -> IterationDetail:
    """Return all that is shown of an iteration, so that its pane is drawn once."""
    baseline = episodes.baseline_ids(db, number)
    return IterationDetail(
        diagnosis=designer.diagnosis(db, number),
        candidates=candidates.of_iteration(db, number),
        baseline=baseline,
        moves=moves(db, baseline),
        messages=messages.of_iteration(db, number),
    )


def outline(db: Database, number: int) -> EpisodeOutline:
    """Return an episode with the start of each step's texts, or raise `InputError`."""
    summary = db.record(EpisodeSummary, f"episode {number}", "FROM episode WHERE id = ?", number)
    steps = """SELECT n, action[:300] AS action, shown[:300] AS shown, refused,
                      blocked IS NOT NULL AS blocked, json_array_length(changes) > 0 AS changed
               FROM step WHERE episode = ? ORDER BY n"""
    ids = "SELECT unnest(skills::INTEGER[]) FROM episode WHERE id = ?"
    given = f"SELECT id, title FROM skill WHERE id IN ({ids}) ORDER BY id"
    return EpisodeOutline(
        **dict(summary),
        reason=db.values("SELECT reason FROM episode WHERE id = ?", number)[0],
        body=stacks.load(db, summary.stack),
        steps=db.records(StepOutline, steps, number),
        skills={row["id"]: row["title"] for row in db.rows(given, number)},
    )


def step(db: Database, episode: int, n: int) -> StepDetail:
    """Return a step with its prompt. Long texts lose their middle."""
    return StepDetail.model_validate(clipped(whole_step(db, episode, n)))


def whole_step(db: Database, episode: int, n: int) -> dict[str, Any]:
    """Return a step's columns and its prompt in full, as JSON for the user to copy."""
    if not n:
        [start] = db.values("SELECT start FROM episode WHERE id = ?", episode)
        return {"n": 0, **start, "made": start["made"]["text"], "shown": start["shown"]["text"]}
    prompt = ""
    sql = "SELECT prompt_kept, prompt_added FROM step WHERE episode = ? AND n <= ? ORDER BY n"
    for part in db.rows(sql, episode, n):
        prompt = prompt[: part["prompt_kept"]] + part["prompt_added"]
    [row] = db.rows("SELECT * EXCLUDE (data) FROM step WHERE episode = ? AND n = ?", episode, n)
    labels = db.rows("SELECT action AS label FROM label WHERE episode = ? AND n = ?", episode, n)
    return {**row, "prompt": prompt, **next(iter(labels), {})}
