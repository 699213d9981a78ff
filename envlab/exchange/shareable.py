"""Which of a session's stacks may be handed to a trainer."""

from dataclasses import dataclass, field
from typing import Any

from envlab import store
from envlab.core.errors import EnvlabError
from envlab.harness.stack import Stack
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings, installed
from envlab.store import Reader, exports, standing

TaskName = tuple[str, str]  # a benchmark, and the id of one of its tasks


@dataclass
class Shareable:
    stacks: dict[str, Stack] = field(default_factory=dict)  # by hash, oldest first
    notes: list[str] = field(default_factory=list)  # why others are left out


def shareable(read: Reader) -> Shareable:
    """Return the approved and the imported stacks, but for rejected and held-out ones."""
    stacks = {stack.hash: stack for stack in read(exports.shareable_stacks)}
    if not stacks:
        return Shareable(notes=["The session has no approved or imported stack."])
    rejected = read(standing.rejected_stacks)
    approved = {candidate.stack for candidate in read(store.candidates.approved)}
    # A candidate's tasks were checked when it came in. A stack that was only imported was not.
    unchecked = [stack for key, stack in stacks.items() if key not in approved]
    held_out = read(standing.held_out_tasks) | _listed_as_held_out(read, unchecked)
    found = Shareable()
    for key, stack in stacks.items():
        reached = [part.task for part in stack.walk() if (part.benchmark, part.task) in held_out]
        if key in rejected:
            found.notes.append(left_out(stack, "it was reviewed, and is not approved."))
        elif reached:
            found.notes.append(left_out(stack, f"{reached[0]} is held out."))
        else:
            found.stacks[key] = stack
    return found


def left_out(stack: Stack, reason: str) -> str:
    """Say why an export lacks a stack."""
    return f"Left out {stack.hash} ({stack.benchmark} {stack.task}): {reason}"


def _listed_as_held_out(read: Reader, stacks: list[Stack]) -> set[TaskName]:
    """Ask the installed adapters that these stacks name. One without its data cannot tell."""
    names = {part.benchmark for stack in stacks for part in stack.walk()}
    recipe = read(store.meta.RECIPE.get) or {}
    tables = [recipe.get("benchmark", {}), *recipe.get("chained", [])]
    stored: dict[str, dict[str, Any]] = {table.get("name"): table for table in tables}
    found: set[TaskName] = set()
    for name in names & installed().keys():
        table = stored.get(name, {})
        if table.get("adapter") or table.get("options"):
            continue  # they may name a file to run or a server, which an export never touches
        try:
            with Benchmarks(BenchmarkSettings(name=name, data=table.get("data"))) as benchmarks:
                tasks = benchmarks.tasks(name).values()
        except EnvlabError:
            continue
        found |= {(name, task.id) for task in tasks if task.held_out}
    return found
