"""Tells what a file holds, reads all of it, and only then adds it to a session."""

import json
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

from envlab import store
from envlab.core.digests import digest_bytes
from envlab.core.errors import ComponentError, InputError
from envlab.core.records import Task
from envlab.exchange import checkpoint, corpus
from envlab.exchange.records import JsonObject, Loose, files_of, located, read_records
from envlab.exchange.traces import UpstreamTrace, benchmark_of
from envlab.harness.files import MAX_BYTES, validate
from envlab.harness.game import labels
from envlab.harness.outline import outline
from envlab.harness.stack import Contract, Stack
from envlab.store import Arm, Database, Problem, Purpose, Rollout, Skill, Verdict, meta

T = TypeVar("T")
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
    problems: list[Problem] = field(default_factory=list)

    @property
    def benchmarks(self) -> list[str]:
        played = [rollout.episode.stack for rollout in self.episodes.values()]
        return [stack.benchmark for stack in [*self.stacks.values(), *played]]


def read_stack(path: Path, task: str | None = None) -> Stack:
    """Return a file's stack. `task` replaces its task, or chooses among several."""
    records = list(read_records(path, MAX_BYTES))
    stacks = []
    for where, record in records:
        with located(where):
            stacks.append(_stack(record, task if len(records) == 1 else None))
    if len(stacks) > 1 and len(stacks := [stack for stack in stacks if stack.task == task]) != 1:
        raise InputError(f"{path} holds several stacks. Name a task that exactly one of them has.")
    return stacks[0]


def read(path: Path, benchmark: str | None = None, task: str | None = None) -> Contents:
    """Read a file or a folder. `benchmark` is that of traces; `task` replaces every stack's."""
    contents = Contents()
    traces = {}
    for where, record in chain.from_iterable(map(read_records, files_of(path))):
        with located(where):
            if (kind := _kind(record)) == "trace":
                traces[_digest(record)] = where, validate(UpstreamTrace, record, kind)
            elif kind == "skill":
                advice = validate(Advice, record, kind)
                applies = advice.description or advice.title
                skill = Skill("note", advice.title, applies, advice.content)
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


def save(db: Database, contents: Contents) -> dict[str, int]:
    """Store all or nothing. Return how many of each kind were new, and how many were `known`."""
    with db.transaction():
        old = meta.IMPORTED.get(db) or meta.Imported()
        stacks = _new(contents.stacks, old.stacks)
        episodes = _new(contents.episodes, old.episodes)
        skills = _new(contents.skills, old.skills)
        for stack in [
            *stacks.values(),
            *(imported.episode.stack for imported in episodes.values()),
        ]:
            store.stacks.save(db, stack)
        for rollout in episodes.values():
            task = Task(rollout.episode.stack.task, "imported", held_out=False)
            store.episodes.save(db, rollout, task, Purpose.MANUAL)
        for skill in skills.values():
            store.skills.save(db, skill, store.skills.Origin(arm=Arm.IMPORTED))
        new = {"stacks": tuple(stacks), "episodes": tuple(episodes), "skills": tuple(skills)}
        meta.IMPORTED.set(db, meta.Imported(**{kind: keys + new[kind] for kind, keys in old}))
    counts = {kind: len(keys) for kind, keys in new.items()}
    total = len(contents.stacks) + len(contents.episodes) + len(contents.skills)
    return {**counts, "known": total - sum(counts.values())}


def _new(things: dict[str, T], known: tuple[str, ...]) -> dict[str, T]:
    keys = set(known)
    return {key: thing for key, thing in things.items() if key not in keys}


def _kind(record: JsonObject) -> str:
    for key, kind in KINDS.items():
        if key in record:
            return kind
    raise InputError(
        "this is no stack, checkpoint, corpus line, trace or skill: "
        f"it has none of the keys {', '.join(KINDS)}."
    )


def _stack(record: JsonObject, task: str | None) -> Stack:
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


def _problems(stack: Stack, where: str) -> list[Problem]:
    """Return a stack's mistakes that can be mended. A syntax error is raised."""
    problems = []
    for label, component in labels(stack):
        try:
            unused = outline(component, label).unused if isinstance(component, Contract) else ()
            problems += [Problem(Verdict.UNKNOWN_HOOK, f"{where}: {said}") for said in unused]
        except ComponentError as error:
            if error.code == Verdict.SYNTAX:
                raise
            problems.append(Problem(error.code, f"{where}: {error}"))
    return problems


def _digest(record: JsonObject) -> str:
    return digest_bytes(json.dumps(record, sort_keys=True).encode())
