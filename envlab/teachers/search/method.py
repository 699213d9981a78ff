"""What the search needs to know of one form of action: tool calls, choices or commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from envlab.core.records import Action
from envlab.teachers.search.graph import Graph, Node

RECOVERY = 40  # tries, from a state in which the lesson no longer wins


@dataclass(frozen=True)
class Favoured:
    """The policy's own actions in some states, and the cost at which each is tried."""

    actions: Mapping[Node, list[Action]] = field(default_factory=dict)
    cost: float = 0.0


class Method(Protocol):
    """It gathers experience from each task, and uses it on the next."""

    def find(self, graph: Graph, budget: int, favoured: Favoured) -> Node | None:
        """Return a shortened win, if so many new tries find one."""

    def recall(self, graph: Graph, win: Node | None) -> None:
        """Take in the experience of an earlier search."""

    def lesson(self, graph: Graph, win: Node) -> list[Action] | None:
        """Return a win as a policy can learn it, or None if there is nothing to learn from it."""

    def way_on(
        self, graph: Graph, win: Node, lesson: list[Action], done: Sequence[Action]
    ) -> list[Action] | None:
        """Return actions that win after those that are `done`, in the manner of the lesson."""
