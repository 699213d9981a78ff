"""Turns a win among tool calls into one that can be learned.

The search may call the right tool on the right thing by luck. A policy cannot, so the lesson
first looks up whatever it acts on, and goes through a list of things in order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from envlab.core.records import REPLY, Action
from envlab.teachers._values import ShownValue, mentions, scalars_of, unseen, words_of
from envlab.teachers.search.calls.building import LIKE_AN_ID, CallBuilder
from envlab.teachers.search.calls.experience import CallExperience, shown_at, tool_of
from envlab.teachers.search.graph import Graph, Node

MOST_ADDED = 3  # kinds of look-up
HOPELESS = 0.05  # the acceptance below which a look-up is not tried
TRIED_IF_IDLE = 3  # calls of each tool


@dataclass
class LookUps:
    graph: Graph
    experience: CallExperience

    def shortened(self, win: Node) -> Node:
        """Drop each step that the verdict does not need, unless it shows what a later one uses."""
        allowed = _unseen(win)
        for n in reversed(range(len(win.path))):
            path = win.path
            shorter = self.graph.reach([*path[:n], *path[n + 1 :]])
            if shorter and self.graph.is_win(shorter) and _unseen(shorter) <= allowed:
                win = shorter
        return win

    def lesson(self, win: Node) -> Node | None:
        """Return a win with its look-ups, or None if all that it would teach is to do nothing."""
        if self.graph.root.tried.won:
            return self._looking_first(win)
        added = 0
        for place, action in self._candidates(win):
            if added < MOST_ADDED and (longer := self._with(win, place, action)):
                win = longer
                added += 1
        win = self._in_order(win)
        self.experience.note_lesson(win)
        return win

    def _candidates(self, win: Node) -> Iterator[tuple[Action, Action]]:
        """Yield each look-up of a thing that the goal names or a step uses, with that step."""
        steps = [action for action in win.path if action.name != REPLY.name or len(win.path) == 1]
        named = [
            shown.value
            for _, shown in shown_at(self.graph.root)
            if shown.form != "phrase" and LIKE_AN_ID.search(str(shown.value))
        ]
        for tool in self.graph.tools:
            if tool == REPLY or any(action.name == tool.name for action in steps):
                continue
            required = [parameter for parameter in tool.parameters if parameter.required]
            if not required:
                yield steps[0], Action(tool.name)
            elif len(required) == 1:
                uses = [(steps[0], value) for value in named]
                uses += [(step, value) for step in steps for value in scalars_of(step.kwargs)]
                for step, value in uses:
                    acceptance = self.experience.acceptance((tool.name, required[0].name), value)
                    if required[0].accepts(value) and acceptance > HOPELESS:
                        yield step, Action(tool.name, {required[0].name: value})

    def _with(self, win: Node, place: Action, look_up: Action) -> Node | None:
        """Return the win with a look-up before one of its steps, if it is one and does no harm."""
        path = win.path
        if look_up in path or len(path) >= self.graph.max_steps:
            return None
        before = win.line[path.index(place)]
        node = self._looked_up(before, look_up)
        if not (node and self.experience.tells_something(look_up.name)):
            return None
        longer = self.graph.reach(path[path.index(place) :], node)
        return longer if self.graph.is_win(longer) else None

    def _looked_up(self, before: Node, action: Action) -> Node | None:
        """Return the state after a call, if that gives the same answer a second time."""
        is_new = action.key not in before.children
        node = self.graph.after(before, action)
        if is_new:
            self.experience.note_try(node)
        if node.tried.refused or node.tried.ended:
            return None
        return node if self.graph.after(node, action).tried.shown == node.tried.shown else None

    def _in_order(self, win: Node) -> Node:
        """Where nothing shown singles a thing out, look up those that are listed before it too."""
        for action in win.path:
            if len(action.kwargs) != 1 or action.name == REPLY.name:
                continue
            [(name, value)] = action.kwargs.items()
            before = win.line[win.path.index(action)]
            if any(value in scalars_of(earlier.kwargs) for earlier in before.path):
                continue
            for other in self._listed_before(before, value):
                win = self._with(win, action, Action(action.name, {name: other})) or win
        return win

    def _listed_before(self, node: Node, value: object) -> list[object]:
        if mentions(self.graph.root.tried.shown, value):
            return []
        goal = words_of(self.graph.goal)
        for earlier in node.line[1:]:
            values = [shown for _, shown in shown_at(earlier)]
            own = next((shown for shown in values if shown.value == value), None)
            if own:
                before = values[: values.index(own)]
                return [shown.value for shown in before if _is_as_likely(shown, own, goal)]
        return []

    def _looking_first(self, win: Node) -> Node | None:
        """Where doing nothing is right, look things up as the lessons of other tasks do."""
        node = self.graph.root
        while len(node.line) < self.graph.max_steps and (further := self._usual_look_up(node)):
            node = further
        lesson = self.graph.reach(win.path, node)
        return lesson if node.parent and self.graph.is_win(lesson) else None

    def _usual_look_up(self, node: Node) -> Node | None:
        builder = CallBuilder(self.graph, node, self.experience)
        for tool in self.graph.tools:
            if tool == REPLY or not self.experience.is_taught_after(tool_of(node), tool.name):
                continue
            untried = (action for _, action in builder.of_tool(tool) if action not in node.path)
            for action in islice(untried, TRIED_IF_IDLE):
                further = self._looked_up(node, action)
                if further and further.tried.won:
                    return further
        return None


def _is_as_likely(shown: ShownValue, chosen: ShownValue, goal: frozenset[str]) -> bool:
    """Return whether a value stands in the same list, and fits the goal as well."""
    is_sibling = (shown.label, shown.form) == (chosen.label, chosen.form)
    return is_sibling and len(shown.record & goal) >= len(chosen.record & goal)


def _unseen(win: Node) -> set[str]:
    first, *steps = win.line
    return unseen([(node.action, node.tried.shown) for node in steps], first.tried.shown)
