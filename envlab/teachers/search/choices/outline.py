"""A win's key steps, without the luck of where their things happened to be."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from envlab.core.records import Action
from envlab.teachers.search.choices.names import Goal, Name, names_in, names_of
from envlab.teachers.search.graph import Node

Bound = dict[Name, Name]  # for a name of an outline, the thing that plays its part


@dataclass(frozen=True)
class KeyStep:
    """A name's number only tells it from others of its word. None stands for any name."""

    names: tuple[Name | None, ...]
    sought: Name | None  # the thing that has to be found for it

    def binding(self, action: Action, bound: Bound) -> Bound | None:
        """Return `bound` with this step's things, if an action is this step."""
        names = names_of(action)
        if len(names) != len(self.names):
            return None
        bound = dict(bound)
        for own, name in zip(self.names, names, strict=True):
            if own is None:
                continue
            if not fits(own, name, bound):
                return None
            bound[own] = name
        return bound


Outline = tuple[KeyStep, ...]


@dataclass(frozen=True)
class Stretch:
    """A key step of a win, with the states that approach it."""

    approach: list[Node]
    key: Node
    sought: Name | None


def fits(own: Name, name: Name, bound: Bound) -> bool:
    """Return whether a thing can play the part of an outline's name."""
    if own in bound:
        return bound[own] == name
    return own.word == name.word and name not in bound.values()


def stretches(win: Node, goal: Goal) -> Iterator[Stretch]:
    """Yield a win's key steps, which are those that hold a hidden word of the goal."""
    approach: list[Node] = []
    used: set[Name] = set()
    shown: set[Name] = set()
    for node in win.line[1:]:
        if hidden := goal.hidden_in(node.action):
            names = names_of(node.action)[1:]
            found = (name for name in names if name.word in hidden and name in shown - used)
            yield Stretch(approach, node, sought=next(found, None))
            used.update(names)
            approach = []
        else:
            approach.append(node)
        shown.update(names_in(node.tried.shown))


def outlines(win: Node, goal: Goal) -> list[Outline]:
    """Return a win's outline in the order of the goal's words, and then in its own order."""

    def place_in_goal(stretch: Stretch) -> int:
        return goal.words.index(goal.hidden_in(stretch.key.action)[0])

    own_order = list(stretches(win, goal))
    orders = [sorted(own_order, key=place_in_goal), own_order] if own_order else []
    return list(dict.fromkeys(_outline(order, goal) for order in orders))


def reworded(outline: Outline, words: Mapping[str, str]) -> Outline:
    """Return an outline with other words for its things."""

    def renamed(name: Name | None) -> Name | None:
        return name and name._replace(word=words.get(name.word, name.word))

    return tuple(
        KeyStep((step.names[0], *map(renamed, step.names[1:])), renamed(step.sought))
        for step in outline
    )


def _outline(order: list[Stretch], goal: Goal) -> Outline:
    parts: dict[Name, Name] = {}

    def part_of(name: Name) -> Name:
        alike = sum(other.word == name.word for other in parts)
        return parts.setdefault(name, Name(name.word, alike))

    steps = []
    for stretch in order:
        verb, *things = names_of(stretch.key.action)
        names: list[Name | None] = [part_of(verb)]
        for name in things:
            is_where_found = stretch.sought and name.word in goal.at_hand
            names.append(None if is_where_found else part_of(name))
        steps.append(KeyStep(tuple(names), stretch.sought and part_of(stretch.sought)))
    return tuple(steps)
