"""The search for a win among listed actions: the cheapest way on is tried next.

A cost is the negative logarithm of a chance. States in which the goal's things have had the same
done to them form a group, and an action is tried again in a group only at a higher cost.
"""

import heapq
import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from envlab.core.records import Action
from envlab.teachers.search.choices.habits import START, Habits
from envlab.teachers.search.choices.names import Goal, Name, names_of, verb_of
from envlab.teachers.search.choices.progress import net_key_steps, words_covered
from envlab.teachers.search.graph import Graph, Node
from envlab.teachers.search.method import Favoured

NAMED = 8.0  # times as likely is an action, for each word of the goal that it holds
UNEXPECTED = 0.3  # the chance that stays for the verbs which no win has here
REPEATED = 8.0  # is added for each time that an action was tried in its group
COVERED = 4.0  # is taken off, for each word of the goal that a state's key steps hold
STORED_A_TRY = 50  # known states that may be passed for each try of the budget


@dataclass(frozen=True)
class Reached:
    """A state, with the way by which this search has come there."""

    node: Node
    path: tuple[Action, ...]
    cost: float
    group: Hashable
    covered: int  # words of the goal


@dataclass(order=True)
class WaitingChoice:
    cost: float
    turn: int
    before: Reached = field(compare=False)
    action: Action = field(compare=False)
    own_cost: float = field(compare=False)


class ChoiceSearch:
    def __init__(self, graph: Graph, goal: Goal, habits: Habits, favoured: Favoured) -> None:
        self.graph = graph
        self.goal = goal
        self.habits = habits
        self.favoured = favoured
        self._waiting: list[WaitingChoice] = []
        self._turns = count()
        self._opened: set[Hashable] = set()
        self._tries: Counter[tuple[Hashable, str]] = Counter()  # of an action in a group
        self._verb_tries: Counter[str] = Counter()  # outside of key steps
        self._changing: Counter[str] = Counter()  # those after which the list was another
        self._revealing: Counter[str] = Counter()  # those after which it had a new thing
        self._explored = {  # where an observation is the whole state, each is explored only once
            node.tried.shown: node
            for node in reversed(graph.nodes)
            if graph.about.markov and node.children
        }

    def run(self, start: Node, budget: int) -> list[Action] | None:
        """Return actions that win from a state, if so many new tries find some."""
        limit = len(self.graph.new) + budget
        if start.tried.won:
            return []
        self._open(start, (), cost=0.0)
        for _ in range(STORED_A_TRY * (len(self.graph.nodes) + budget)):
            if not self._waiting or len(self.graph.new) >= limit:
                break
            waiting = heapq.heappop(self._waiting)
            cost = self._cost(waiting.before, waiting.action, waiting.own_cost)
            if cost > waiting.cost:  # it has become dearer while it waited
                waiting.cost = cost
                heapq.heappush(self._waiting, waiting)
                continue
            node = self._try(waiting.before, waiting.action)
            path = (*waiting.before.path, waiting.action)
            if node.tried.won and self.graph.is_win(self.graph.reach(path, start)):
                return list(path)
            if not (node.tried.refused or node.tried.ended):
                gained = node.tried.score > waiting.before.node.tried.score
                spent = cost + COVERED * waiting.before.covered
                self._open(node, path, 0.0 if gained else spent)
        return None

    def _try(self, before: Reached, action: Action) -> Node:
        node = self.graph.after(before.node, action)
        self._tries[before.group, str(action)] += 1
        if not (self.graph.about.markov or self.goal.hidden_in(action)):
            known = {name for earlier in before.node.line for name in _things(earlier)}
            verb = verb_of(action)
            self._verb_tries[verb] += 1
            self._revealing[verb] += not known.issuperset(_things(node))
            self._changing[verb] += node.tried.listed != before.node.tried.listed
        return node

    def _cost(self, before: Reached, action: Action, own_cost: float) -> float:
        repeats = REPEATED * self._tries[before.group, str(action)]
        return before.cost + own_cost + repeats + self._wear(action) - COVERED * before.covered

    def _wear(self, action: Action) -> float:
        """A verb grows dearer as it does nothing. Outside of key steps, it must show new things."""
        verb = verb_of(action)
        wear = 2 * math.log((1 + self._verb_tries[verb]) / (1 + self._changing[verb]))
        if not self.goal.hidden_in(action):
            wear += math.log((1 + self._verb_tries[verb]) / (1 + self._revealing[verb]))
        return wear

    def _open(self, node: Node, path: tuple[Action, ...], cost: float) -> None:
        group: Hashable = node.tried.shown
        covered = 0
        if not self.graph.about.markov:
            group = key_steps = net_key_steps(node, self.goal)
            covered = words_covered(key_steps, self.goal)
        state = group, node.tried.shown, tuple(map(str, node.tried.listed))
        if state in self._opened or len(path) >= self.graph.max_steps:
            return
        self._opened.add(state)
        reached = Reached(self._explored.get(node.tried.shown, node), path, cost, group, covered)
        before = verb_of(path[-1]) if path else START
        options = self._options(node.tried.listed, before)
        options += [(self.favoured.cost, own) for own in self.favoured.actions.get(node, ())]
        for own_cost, action in options:
            total = self._cost(reached, action, own_cost)
            waiting = WaitingChoice(total, next(self._turns), reached, action, own_cost)
            heapq.heappush(self._waiting, waiting)

    def _options(self, listed: list[Action], before: str) -> list[tuple[float, Action]]:
        """Return each listed action with its cost."""
        verbs = len(set(map(verb_of, listed)))
        weights = [self._weight(action, before, verbs) for action in listed]
        total = sum(weights)
        return [
            (math.log(total / own), action) for own, action in zip(weights, listed, strict=True)
        ]

    def _weight(self, action: Action, before: str, verbs: int) -> float:
        verb = verb_of(action)
        chance = UNEXPECTED / verbs
        if not self.graph.about.markov:  # there the shortest way is the one that can be learned
            chance += (1 - UNEXPECTED) * self.habits.share_after(before, verb)
        named = len(set(self.goal.named_by(action))) + (verb in self.goal.words)
        return chance * NAMED**named


def _things(node: Node) -> set[Name]:
    return {name for action in node.tried.listed for name in names_of(action)[1:]}
