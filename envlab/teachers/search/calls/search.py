"""The search for a win among tool calls: the cheapest way on is tried next."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from envlab.core.records import REPLY, Action, reply
from envlab.teachers._values import DONE
from envlab.teachers.search.calls.building import CallBuilder
from envlab.teachers.search.calls.experience import CallExperience, shown_at
from envlab.teachers.search.graph import Graph, Node
from envlab.teachers.search.method import Favoured

Options = Iterator[tuple[float, Action]]

REVEALING = 0.4  # of a step's cost is kept, if its answer shows new values
DEAREST_STEP = 4.0  # once a call is accepted, its first cost says little
REPEATED = 4.0  # is added for a state whose calls and answers another state has too
REFUSED = 1.5  # is added for each time that a call was refused in another state
STORED_A_TRY = 20  # known states that may be passed for each try of the budget


@dataclass(order=True)
class WaitingCall:
    cost: float
    turn: int
    node: Node = field(compare=False)
    action: Action = field(compare=False)
    own_cost: float = field(compare=False)
    others: Options | None = field(compare=False)  # of its state, unless they wait already


class CallSearch:
    def __init__(self, graph: Graph, experience: CallExperience, favoured: Favoured) -> None:
        self.graph = graph
        self.experience = experience
        self.favoured = favoured
        self._waiting: list[WaitingCall] = []
        self._turns = count()
        self._costs: dict[Node, float] = {}
        self._contents: set[frozenset[tuple[str, str]]] = set()
        self._refusals: Counter[str] = Counter()

    def run(self, start: Node, budget: int) -> Node | None:
        """Return a win that goes on from a state, if so many new tries find one."""
        limit = len(self.graph.new) + budget
        if win := self._finished(start):
            return win
        self._open(start, cost=0.0)
        for _ in range(len(self.graph.nodes) + STORED_A_TRY * budget):
            if not self._waiting or len(self.graph.new) >= limit:
                break
            waiting = heapq.heappop(self._waiting)
            if waiting.others:
                self._offer_next(waiting.node, waiting.others)
                if refusals := self._refusals[waiting.action.key]:
                    self._offer(waiting.node, waiting.action, waiting.own_cost + REFUSED * refusals)
                    continue
            node = self._try(waiting.node, waiting.action)
            if win := self._finished(node):
                return win
            if not (node.tried.refused or node.tried.ended or node in self._costs):
                self._open(node, self._cost_of(node, waiting))
        return None

    def _try(self, node: Node, action: Action) -> Node:
        is_new = action.key not in node.children
        found = self.graph.after(node, action)
        if is_new:
            self.experience.note_try(found)
        self._refusals[action.key] += found.tried.refused
        return found

    def _finished(self, node: Node) -> Node | None:
        """Return the win at a state that the verifier passes, after an answer if one is due."""
        if node.tried.won and not node.tried.ended and REPLY in self.graph.tools:
            node = self.graph.after(node, reply(DONE))
        return node if self.graph.is_win(node) else None

    def _cost_of(self, node: Node, waiting: WaitingCall) -> float:
        *earlier, _ = line = node.line
        if node.tried.score > max(before.tried.score for before in earlier):
            return 0.0
        own = min(waiting.own_cost, DEAREST_STEP)
        known = {shown.value for before in earlier for _, shown in shown_at(before)}
        if sum(shown.value not in known for _, shown in shown_at(node)) > 1:
            own *= REVEALING
        content = frozenset((step.action.key, step.tried.shown) for step in line[1:])
        if content in self._contents:
            own += REPEATED
        self._contents.add(content)
        return self._costs[waiting.node] + own

    def _open(self, node: Node, cost: float) -> None:
        self._costs[node] = cost
        if len(node.line) > self.graph.max_steps:
            return
        for action in self.favoured.actions.get(node, ()):
            self._offer(node, action, self.favoured.cost)
        self._offer_next(node, CallBuilder(self.graph, node, self.experience).every())

    def _offer_next(self, node: Node, options: Options) -> None:
        if option := next(options, None):
            cost, action = option
            self._offer(node, action, cost, options)

    def _offer(
        self, node: Node, action: Action, cost: float, others: Options | None = None
    ) -> None:
        total = self._costs[node] + cost
        heapq.heappush(
            self._waiting, WaitingCall(total, next(self._turns), node, action, cost, others)
        )
