"""The search among tool calls, which it builds from schemas and from the values shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from envlab.core.records import REPLY, Action
from envlab.teachers.search.calls.experience import CallExperience
from envlab.teachers.search.calls.look_ups import LookUps
from envlab.teachers.search.calls.search import CallSearch
from envlab.teachers.search.graph import Graph, Node
from envlab.teachers.search.method import RECOVERY, Favoured


@dataclass
class CallMethod:
    experience: CallExperience = field(default_factory=CallExperience)

    def find(self, graph: Graph, budget: int, favoured: Favoured) -> Node | None:
        win = CallSearch(graph, self.experience, favoured).run(graph.root, budget)
        if win:
            win = LookUps(graph, self.experience).shortened(win)
            self.experience.note_win(win)
        return win

    def recall(self, graph: Graph, win: Node | None) -> None:
        for node in graph.nodes[1:]:
            self.experience.note_try(node)
        if win:
            self.experience.note_win(win)

    def lesson(self, graph: Graph, win: Node) -> list[Action] | None:
        lesson = LookUps(graph, self.experience).lesson(win)
        return lesson.path if lesson else None

    def way_on(
        self, graph: Graph, win: Node, lesson: list[Action], done: Sequence[Action]
    ) -> list[Action] | None:
        if list(done) == lesson[: len(done)]:
            return lesson[len(done) :]
        node = graph.follow(done)
        rest = [action for action in lesson if action not in done]
        if node.tried.won and not graph.root.tried.won and REPLY in graph.tools:
            rest = lesson[-1:]
        if graph.is_win(graph.reach(rest, node)):
            return rest
        other = CallSearch(graph, self.experience, Favoured()).run(node, RECOVERY)
        return other.path[len(done) :] if other else None
