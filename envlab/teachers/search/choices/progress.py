"""How far a state has come, judged only by the goal's words in the steps that led there."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from envlab.teachers.search.choices.names import Goal, Name, names_of, verb_of
from envlab.teachers.search.graph import Node

MOST_ALIKE = 2  # times that one word of the goal counts


class Done(NamedTuple):
    """A key step, without whatever it names outside of the goal."""

    thing: Name
    verb: str
    named: tuple[str, ...]


def net_key_steps(node: Node, goal: Goal) -> frozenset[Done]:
    """Return each thing's last key step that changed the list, and all that did not.

    A step with another verb than the thing's first, and no further word of the goal, gives it up.
    """
    first_verbs: dict[Name, str] = {}
    last: dict[Name, Done] = {}
    unseen: set[Done] = set()
    for before, step in pairwise(node.line):
        hidden = goal.hidden_in(step.action)
        if not hidden:
            continue
        thing = next(name for name in names_of(step.action) if name.word in hidden)
        done = Done(thing, verb_of(step.action), goal.named_by(step.action))
        if step.tried.listed == before.tried.listed:
            unseen.add(done._replace(named=hidden))
        elif first_verbs.setdefault(thing, done.verb) == done.verb:
            last[thing] = done._replace(named=hidden)
        elif done.named != hidden or done.verb in goal.words:
            last[thing] = done
        else:
            last.pop(thing, None)
    return frozenset({*last.values(), *unseen})


def words_covered(steps: frozenset[Done], goal: Goal) -> int:
    """Return how many of the goal's words some key steps hold."""
    held = {(done.thing, word) for done in steps for word in (done.verb, *done.named)}
    counts = Counter(word for _, word in held if word in goal.words)
    return sum(min(count, MOST_ALIKE) for count in counts.values())
