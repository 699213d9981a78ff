"""The search among the actions that a benchmark lists."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from envlab.core.records import Action
from envlab.teachers.search.choices.habits import Habits
from envlab.teachers.search.choices.names import Goal
from envlab.teachers.search.choices.outline import Outline, outlines
from envlab.teachers.search.choices.playing import Playing
from envlab.teachers.search.choices.search import ChoiceSearch
from envlab.teachers.search.graph import Graph, Node
from envlab.teachers.search.method import RECOVERY, Favoured

BORROWED = 2  # outlines of other tasks that are tried on one
MARKOV_RECOVERY = 1000  # tries. Each state is then explored once, so few are ever needed


@dataclass
class ChoiceMethod:
    habits: Habits = field(default_factory=Habits)
    _taught: dict[str, Outline | None] = field(default_factory=dict)  # by task

    def find(self, graph: Graph, budget: int, favoured: Favoured) -> Node | None:
        goal = _goal_of(graph)
        path = self._borrowed_win(graph)
        if path is None:
            path = ChoiceSearch(graph, goal, self.habits, favoured).run(graph.root, budget)
        win = None if path is None else _shortened(graph, path)
        if win:
            self.habits.note_win(win, goal)
            if outline := self._first_that_wins(graph, outlines(win, goal)):
                self.habits.note_outline(outline, goal)
        return win

    def recall(self, graph: Graph, win: Node | None) -> None:
        if win:
            goal = _goal_of(graph)
            self.habits.note_win(win, goal)
            for outline in outlines(win, goal)[:1]:
                self.habits.note_outline(outline, goal)

    def lesson(self, graph: Graph, win: Node) -> list[Action] | None:
        if graph.root.tried.won:
            return None
        if outline := self._outline(graph, win):
            return self._playing(graph, outline).win([]) or win.path
        return win.path

    def way_on(
        self, graph: Graph, win: Node, lesson: list[Action], done: Sequence[Action]
    ) -> list[Action] | None:
        if outline := self._outline(graph, win):
            return self._playing(graph, outline).way_on(done)
        if list(done) == lesson[: len(done)]:
            return lesson[len(done) :]
        node = graph.follow(done)
        search = ChoiceSearch(graph, _goal_of(graph), self.habits, Favoured())
        if graph.about.markov:
            return search.run(node, MARKOV_RECOVERY)
        for start in reversed(range(len(lesson))):
            if graph.is_win(graph.reach_listed(lesson[start:], node)):
                return lesson[start:]
        return search.run(node, RECOVERY)

    def _outline(self, graph: Graph, win: Node) -> Outline | None:
        """Return the outline that is taught. That of most tasks goes first, since it is no luck."""
        key = graph.task.hash
        if key not in self._taught:
            goal = _goal_of(graph)
            known = [*self.habits.outlines_for(goal)[:1], *outlines(win, goal)]
            self._taught[key] = self._first_that_wins(graph, list(dict.fromkeys(known)))
        return self._taught[key]

    def _first_that_wins(self, graph: Graph, known: list[Outline]) -> Outline | None:
        return next((own for own in known if self._playing(graph, own).win([])), None)

    def _borrowed_win(self, graph: Graph) -> list[Action] | None:
        borrowed = self.habits.outlines_for(_goal_of(graph))[:BORROWED]
        wins = (self._playing(graph, outline).win([]) for outline in borrowed)
        return next(filter(None, wins), None)

    def _playing(self, graph: Graph, outline: Outline) -> Playing:
        return Playing(graph, outline, _goal_of(graph), self.habits)


def _goal_of(graph: Graph) -> Goal:
    return Goal(graph.goal, graph.root.tried.listed)


def _shortened(graph: Graph, path: list[Action]) -> Node | None:
    """From each state of a win, skip ahead to the last of its steps from which it still wins."""
    node = graph.root
    rest = path
    while rest and not graph.is_win(node):
        skips = range(len(rest) - 1, 0, -1)
        skip = next((n for n in skips if graph.is_win(graph.reach_listed(rest[n:], node))), 0)
        node = graph.after(node, rest[skip])
        rest = rest[skip + 1 :]
    return node if graph.is_win(node) else None
