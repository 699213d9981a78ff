"""Actions that someone might take in place of the right one, and ways on from them."""

import re
from collections.abc import Sequence

from envlab.core.records import REPLY, Action
from envlab.harness.values import NAME, renamed, values_of
from envlab.loop.probes import verb
from envlab.stress.reference import Reference

REPAIRS = 6  # actions that may undo a mistake


def mistakes_at(reference: Reference, done: Sequence[Action], instead_of: Action) -> list[Action]:
    """Return the other listed actions, or else the call with another tool or another value."""
    steps, listed = reference.look(done)
    if listed is None:
        shown = [reference.win.start.shown.text, *(step.shown.text for step in steps)]
        listed = [*_with_other_tools(reference, instead_of), *_with_other_values(instead_of, shown)]
    return [action for action in listed if action != instead_of and action.name != REPLY.name]


def ways_after(reference: Reference, staged: Sequence[Action]) -> tuple[list[Action], ...]:
    """Return the reference from some step on, alone or after one action that may undo the harm."""
    path = reference.path
    pairs = enumerate(zip(staged, path, strict=False))
    shared = next((n for n, (own, right) in pairs if own != right), min(len(staged), len(path)))
    wrong = staged[shared:]
    named = {value for action in wrong for value in values_of(action)}

    def unlikeliness(action: Action) -> tuple[bool, int]:
        values = set(values_of(action))
        return verb(action) in map(verb, wrong), len(values - named) - len(values & named)

    _, listed = reference.look(staged)
    repairs = [[], *([action] for action in sorted(listed or (), key=unlikeliness)[:REPAIRS])]
    starts = dict.fromkeys([shared, max(0, shared - 1), 0])
    return tuple([*repair, *path[start:]] for repair in repairs for start in starts)


def _with_other_tools(reference: Reference, action: Action) -> list[Action]:
    return [
        Action(tool.name, action.kwargs)
        for tool in reference.tools
        if {parameter.name for parameter in tool.parameters} == action.kwargs.keys()
    ]


def _with_other_values(action: Action, shown: list[str]) -> list[Action]:
    names = dict.fromkeys(name for text in shown for name in NAME.findall(text))
    return [
        renamed(action, value, name)
        for value in values_of(action)
        for name in names
        if _form(name) == _form(value)
    ]


def _form(name: str) -> str:
    return re.sub(r"\d+", "0", name)
