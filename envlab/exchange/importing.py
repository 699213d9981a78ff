"""Tells what a file holds, reads all of it, and only then adds it to a session."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from envlab.core.errors import ComponentError, InputError
from envlab.core.records import Task
from envlab.exchange import checkpoint, corpus
from envlab.exchange.records import Loose, Record, located, read_records
from envlab.exchange.traces import Trace, benchmark_of
from envlab.harness.files import MAX_BYTES, validate
from envlab.harness.game import labels
from envlab.harness.outline import outline
from envlab.harness.stack import Contract, Stack
from envlab.store.database import Database
from envlab.store.episodes import Rollout, save_rollout, save_stack
from envlab.store.skills import Skill, save_skill

LEDGER = "imported"  # in `meta`: the key of everything that was, so that nothing comes in twice
KINDS = {  # by a key that only records of this kind have
    "schema_version": "checkpoint",
    "harnesses": "checkpoint",
    "game_file": "corpus",
    "episode_id": "trace",
    "content": "skill",
    "components": "stack",
    "benchmark": "stack",
}


class Advice(Loose):
    """A line of a skill bank. Its vector is of no use with another embedder."""

    title: str
    description: str | None = None
    content: str


@dataclass
class Contents:
    """What a file holds, each thing under a key that follows from its content."""

    stacks: dict[str, Stack] = field(default_factory=dict)
    episodes: dict[str, Rollout] = field(default_factory=dict)
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[dict[str, str]] = field(default_factory=list)

    @property
    def benchmarks(self) -> list[str]:
        played = [rollout.episode.stack for rollout in self.episodes.values()]
        return [stack.benchmark for stack in [*self.stacks.values(), *played]]


def read_stack(path: Path, task: str | None = None) -> Stack:
    """For `--stack`. `task` replaces the file's, or chooses among a corpus's."""
    records, stacks = list(read_records(path, MAX_BYTES)), []
    for where, record in records:
        with located(where):
            stacks.append(_stack(record, task if len(records) == 1 else None))
    if len(stacks) > 1 and len(stacks := [stack for stack in stacks if stack.task == task]) != 1:
        raise InputError(f"{path} holds several stacks. Name a task that exactly one of them has.")
    return stacks[0]


def read(path: Path, benchmark: str | None = None, task: str | None = None) -> Contents:
    """`benchmark` is that of traces, and `task` replaces that of every stack."""
    contents, traces = Contents(), {}
    for where, record in read_records(path):
        with located(where):
            if (kind := _kind(record)) == "trace":
                traces[_digest(record)] = where, validate(Trace, record, kind)
            elif kind == "skill":
                advice = validate(Advice, record, kind)
                skill = Skill(
                    "note", advice.title, advice.description or advice.title, advice.content
                )
                contents.skills[_digest({**record, "embedding": None})] = skill
            else:
                stack = _stack(record, task)
                contents.stacks[stack.hash] = stack
                contents.problems += _problems(stack, where)
    benchmark = benchmark or benchmark_of(trace for _, trace in traces.values())
    for key, (where, trace) in traces.items():
        if not benchmark:
            raise InputError(f"{path} does not show what its traces are of. Give --benchmark.")
        with located(where):
            contents.episodes[key] = trace.rollout(benchmark)
    return contents


def store(db: Database, contents: Contents) -> dict[str, int]:
    """All or nothing. Gives how many of each were new, and how many were `known` already."""
    counts = Counter(stacks=0, episodes=0, skills=0, known=0)
    with db.transaction():
        ledger = db.get(LEDGER) or {}
        for kind in ("stacks", "episodes", "skills"):
            things, known = getattr(contents, kind), set(ledger.setdefault(kind, []))
            for key, thing in things.items():
                counts["known" if key in known else kind] += 1
                if key not in known:
                    _save(db, thing)
                    ledger[kind].append(key)
        db.set(LEDGER, ledger)
    return dict(counts)


def _save(db: Database, thing: Stack | Rollout | Skill) -> None:
    if isinstance(thing, Stack):
        save_stack(db, thing)
    elif isinstance(thing, Skill):
        save_skill(db, thing, "imported")
    else:  # `manual` is the one purpose that no rate, diagnosis or learner counts
        save_stack(db, stack := thing.episode.stack)
        save_rollout(db, thing, Task(stack.task, "imported", held_out=False), "manual")


def _kind(record: Record) -> str:
    for key, kind in KINDS.items():
        if key in record:
            return kind
    raise InputError(
        "this is no stack, checkpoint, corpus line, trace or skill: "
        f"it has none of the keys {', '.join(KINDS)}."
    )


def _stack(record: Record, task: str | None) -> Stack:
    match kind := _kind(record):
        case "checkpoint":
            return checkpoint.read(record, task)
        case "corpus":
            stack = corpus.read(record)
        case "stack":
            stack = validate(Stack, record, kind)
        case _:
            raise InputError(f"this is a {kind}, not a stack. `envlab import` reads it.")
    return stack.model_copy(update={"task": task or stack.task})


def _problems(stack: Stack, where: str) -> list[dict[str, str]]:
    """Code that does not compile is refused. Other mistakes can be mended, so they come in."""
    problems = []
    for label, component in labels(stack):
        try:
            if isinstance(component, Contract):
                outline(component.source, label)
        except ComponentError as error:
            if error.code == "syntax":
                raise
            problems.append({"code": error.code, "message": f"{where}: {error}"})
    return problems


def _digest(record: Record) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
