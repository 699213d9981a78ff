"""The search among commands that are written as text, on things that a screen shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from envlab.core.records import Action
from envlab.teachers.search.commands.experience import CommandExperience
from envlab.teachers.search.commands.screen import has_handles
from envlab.teachers.search.commands.search import CommandSearch
from envlab.teachers.search.commands.shortening import shortened
from envlab.teachers.search.commands.signatures import signatures_of
from envlab.teachers.search.commands.situation import Situation
from envlab.teachers.search.commands.walking import Walker
from envlab.teachers.search.graph import Graph, Node
from envlab.teachers.search.method import Favoured

SURE = 0.5  # the least chance of each step of a lesson. A step with less may have been luck


@dataclass
class CommandMethod:
    experience: CommandExperience = field(default_factory=CommandExperience)

    def fits(self, graph: Graph) -> bool:
        """Return whether a task is played by commands."""
        return bool(signatures_of(graph.tools)) and has_handles(graph.root.tried.shown)

    def find(self, graph: Graph, budget: int, favoured: Favoured) -> Node | None:
        walker = Walker(graph, self.experience)
        win = CommandSearch(walker, favoured).run(budget)
        if win:
            win = shortened(walker, win)
            self._note_win(walker, win)
        return win

    def recall(self, graph: Graph, win: Node | None) -> None:
        walker = Walker(graph, self.experience)
        for node in graph.nodes[1:]:
            if command := walker.moves(node)[-1].command:
                self.experience.note_try(command.sort, node.tried.refused)
        if win:
            self._note_win(walker, win)

    def lesson(self, graph: Graph, win: Node) -> list[Action] | None:
        """Return the steps that other tasks' wins point to, if they win this one too."""
        walker = Walker(graph, self.experience)
        return self._foreseen_win(walker, walker.start) or None

    def way_on(
        self, graph: Graph, win: Node, lesson: list[Action], done: Sequence[Action]
    ) -> list[Action] | None:
        if list(done) == lesson[: len(done)]:
            return lesson[len(done) :]
        walker = Walker(graph, self.experience)
        return self._foreseen_win(walker, walker.after(done))

    def _foreseen_win(self, walker: Walker, start: Situation) -> list[Action] | None:
        preferences = self.experience.without(walker.graph.task.hash)
        end = walker.likeliest(start, preferences, SURE).node
        return end.path[len(start.node.path) :] if walker.graph.is_win(end) else None

    def _note_win(self, walker: Walker, win: Node) -> None:
        task = walker.graph.task.hash
        if self.experience.has_win(task):
            return
        sorts = []
        choices = []
        for move in walker.moves(win):
            if move.command:
                sorts.append(move.command.sort)
                choices += walker.choice(move.before).taken(move.command)
        self.experience.note_win(task, sorts, choices)
