"""What the search has met on all tasks so far. It orders the tries on the next."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from envlab.core.records import REPLY, Action
from envlab.teachers._values import ShownValue, scalars_of, shape_of, values_in, words_of
from envlab.teachers.search.graph import Node

START = ""  # in place of a tool's name
Words = frozenset[str]
Slot = tuple[str, str]  # a tool, and the name of a parameter or of a field inside one


class CallExperience:
    def __init__(self) -> None:
        self._follows: dict[str, Counter[str]] = defaultdict(Counter)  # in wins, by the tool before
        self._traits: dict[Slot, Counter[str]] = defaultdict(Counter)  # of arguments in wins
        self._constants: dict[Slot, Counter[str]] = defaultdict(Counter)  # likewise, as JSON
        self._filled: Counter[Slot] = Counter()
        self._called: Counter[str] = Counter()
        self._tried: Counter[tuple[Slot, str]] = Counter()  # by the argument's shape
        self._accepted: Counter[tuple[Slot, str]] = Counter()
        self._first_answers: dict[str, tuple[Words, Words]] = {}  # by tool, with their arguments
        self._telling: set[str] = set()
        self._taught: set[tuple[str, str]] = set()  # tools that follow each other in a lesson

    def note_try(self, node: Node) -> None:
        """Count whether a call was accepted. An answer in words is accepted only if it wins."""
        action = node.action
        is_accepted = node.tried.won if action.name == REPLY.name else not node.tried.refused
        for slot, value in _arguments(action):
            self._tried[slot, shape_of(value)] += 1
            self._accepted[slot, shape_of(value)] += is_accepted
        if is_accepted:
            answer = words_of(node.tried.shown)
            given = words_of(" ".join(map(str, scalars_of(action.kwargs))))
            first, first_given = self._first_answers.setdefault(action.name, (answer, given))
            if (answer ^ first) - given - first_given:
                self._telling.add(action.name)

    def note_lesson(self, lesson: Node) -> None:
        """Note the order of a lesson's tools."""
        self._taught.update(pairwise(map(tool_of, lesson.line)))

    def is_taught_after(self, before: str, tool: str) -> bool:
        """Return whether any lesson goes on with a tool, after another one."""
        return (before, tool) in self._taught

    def note_win(self, win: Node) -> None:
        """Count a win's calls, and where their arguments were shown."""
        line = [node for node in win.line if not (node.parent and node.parent.tried.won)]
        shown: list[tuple[str, ShownValue]] = []
        for before, node in pairwise(line):
            shown += shown_at(before)
            self._follows[tool_of(before)][node.action.name] += 1
            self._called[node.action.name] += 1
            self._filled.update({slot for slot, _ in _arguments(node.action)})
            for slot, value in _arguments(node.action):
                own = [traits_of(by, seen) for by, seen in shown if str(seen.value) == str(value)]
                self._traits[slot].update({trait for traits in own for trait in traits})
                self._constants[slot][json.dumps(value)] += 1

    def share_after(self, before: str, tool: str) -> float:
        """Return how often a win goes on with a tool, after another one."""
        counts = self._follows[before]
        return counts[tool] / (counts.total() + 1)

    def share_with(self, slot: Slot, trait: str) -> float:
        """Return how often a win's argument has a trait."""
        return self._traits[slot][trait] / (self._filled[slot] + 1)

    def share_of(self, slot: Slot, value: object) -> float:
        """Return how often a win's argument is this very value."""
        return self._constants[slot][json.dumps(value)] / (self._filled[slot] + 1)

    def share_given(self, slot: Slot) -> float:
        """Return how often a win gives an optional argument."""
        return (self._filled[slot] + 0.25) / (self._called[slot[0]] + 1)

    def acceptance(self, slot: Slot, value: object) -> float:
        """Return the chance that a tool accepts a value of this shape."""
        key = slot, shape_of(value)
        return (self._accepted[key] + 0.5) / (self._tried[key] + 1)

    def tells_something(self, tool: str) -> bool:
        """Return whether a tool's answers differ by more than the arguments that they repeat."""
        return tool in self._telling


def tool_of(node: Node) -> str:
    """Return the tool whose answer a state shows."""
    return node.action.name if node.parent else START


def shown_at(node: Node) -> list[tuple[str, ShownValue]]:
    """Return the values that a state shows, each with the tool that has shown it."""
    values = values_in(node.tried.shown, phrases=node.parent is None)
    return [(tool_of(node), shown) for shown in values]


def traits_of(tool: str, shown: ShownValue) -> tuple[str, str]:
    """Return what a value has in common with those that play its part in other tasks."""
    return f"place {tool} {shown.label}", f"shape {tool} {shape_of(shown.value)}"


def _arguments(action: Action) -> Iterator[tuple[Slot, object]]:
    def inside(name: str, value: object) -> Iterator[tuple[Slot, object]]:
        if isinstance(value, dict):
            for key, field in value.items():
                yield from inside(key, field)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from inside(name, item)
        else:
            yield (action.name, name), value

    return inside("", action.kwargs)
