"""Best-first search among commands. It plays on from a try, since going back costs a reset."""

import heapq
import math
import random
from dataclasses import dataclass, field

from envlab.teachers.search.commands.choosing import Likely
from envlab.teachers.search.commands.situation import Command, Situation
from envlab.teachers.search.commands.walking import Walker
from envlab.teachers.search.graph import Node
from envlab.teachers.search.method import Favoured

MOST_COST = 12.0  # of a path, as minus the log of its chance
DETOUR = 3.0  # the cost by which a path may exceed the best other, before it is left
DOUBT = 0.15  # the share of its tries that goes by the prior, since a task may be of a new sort
NOISE = 0.7  # in the order of tries, so that tasks of one sort do not all try the same


@dataclass(order=True)
class WaitingCommand:
    rank: float
    cost: float = field(compare=False)
    situation: Situation = field(compare=False)
    command: Command = field(compare=False)


class CommandSearch:
    def __init__(self, walker: Walker, favoured: Favoured) -> None:
        self.walker = walker
        self.graph = walker.graph
        self.favoured = favoured
        self._waiting: list[WaitingCommand] = []
        self._opened: set[str] = set()  # the screens whose commands wait
        self._tried: set[tuple[str, str]] = set()  # pairs of a screen and an action
        self._rng = random.Random(self.graph.task.hash)

    def run(self, budget: int) -> Node | None:
        """Return a win, if the graph has one or so many new tries find one."""
        if wins := [node for node in self.graph.nodes if self.graph.is_win(node)]:
            return min(wins, key=lambda node: len(node.path))
        end = len(self.graph.nodes) + budget
        win = self._play_on(self.walker.start, 0.0, end)
        while not win and self._waiting and len(self.graph.nodes) < end:
            waiting = heapq.heappop(self._waiting)
            if self._is_worth_trying(waiting.situation, waiting.command):
                win = self._play_on(
                    self._try(waiting.situation, waiting.command), waiting.cost, end
                )
        return win

    def _play_on(self, situation: Situation, cost: float, end: int) -> Node | None:
        while not self.graph.is_win(situation.node):
            if self.walker.is_over(situation) or len(self.graph.nodes) >= end:
                return None
            ranked = self._open(situation, cost)
            untried = (own for own in ranked if self._is_worth_trying(situation, own.command))
            best = next(untried, None)
            if best is None:
                return None
            total = cost - math.log(best.chance)
            rival = self._waiting[0].cost if self._waiting else total
            if total > min(MOST_COST, rival + DETOUR):
                return None
            after = self._try(situation, best.command)
            if after.shown != situation.shown:
                cost = total
            situation = after
        return situation.node

    def _open(self, situation: Situation, cost: float) -> list[Likely]:
        """Return a state's commands. If its screen is new, they also begin to wait."""
        choice = self.walker.choice(situation)
        ranked = choice.ranked(self.walker.experience.preferences, DOUBT)
        if situation.shown not in self._opened:
            self._opened.add(situation.shown)
            for likely in ranked:
                self._wait(situation, likely.command, cost - math.log(likely.chance))
            for action in self.favoured.actions.get(situation.node, ()):
                if command := choice.command_of(action):
                    self._wait(situation, command, cost + self.favoured.cost)
        return ranked

    def _wait(self, situation: Situation, command: Command, cost: float) -> None:
        if cost <= MOST_COST:
            rank = cost + self._rng.gauss(0, NOISE)
            heapq.heappush(self._waiting, WaitingCommand(rank, cost, situation, command))

    def _is_worth_trying(self, situation: Situation, command: Command) -> bool:
        is_tried = (situation.shown, command.action.key) in self._tried
        return not is_tried and not self.walker.experience.is_hopeless(command.sort)

    def _try(self, situation: Situation, command: Command) -> Situation:
        self._tried.add((situation.shown, command.action.key))
        return self.walker.step(situation, command)
