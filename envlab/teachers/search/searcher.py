"""Searches many tasks, each with the experience of those before it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from envlab.core.records import Action
from envlab.harness.layer import Source
from envlab.harness.stack import Stack
from envlab.rollout.job import Job
from envlab.store.searches import Tried
from envlab.teachers.search import graph
from envlab.teachers.search.calls import CallMethod
from envlab.teachers.search.choices import ChoiceMethod
from envlab.teachers.search.commands import CommandMethod
from envlab.teachers.search.graph import Graph, Node
from envlab.teachers.search.method import Favoured, Method

FIRST_SHARE = 0.1  # of the budget, in the first pass. Easy tasks then guide the search of hard ones
PATIENCE = 10  # tasks that use up their budget, before the search gives up for lack of any win
FAVOUR = 3.0  # the cost of an action of the policy, in the first round


@dataclass
class Quest:
    """The search of one task."""

    task: Stack
    states: list[Tried] = field(default_factory=list)
    played: Callable[[], list[list[Action]]] = list  # gives the policy's episodes
    win: list[Action] | None = None
    lesson: list[Action] | None = None


@dataclass
class Searcher:
    source: Source
    budget: int  # new tries for one task in one call of `search`
    max_steps: int | None
    calls: CallMethod = field(default_factory=CallMethod)
    choices: ChoiceMethod = field(default_factory=ChoiceMethod)
    commands: CommandMethod = field(default_factory=CommandMethod)
    errors: dict[str, str] = field(default_factory=dict)  # the first that each tool has raised
    _has_won: bool = False  # any task that takes a step

    def recall(self, quest: Quest) -> None:
        """Take in the experience of an earlier search."""
        with self._graph(quest) as states:
            win = None if quest.win is None else states.reach(quest.win)
            self._method(states).recall(states, win)
            self._note(states, win)

    def search(self, quests: Sequence[Quest], round: int, job: Job) -> None:
        """Give each quest its win and its lesson, where the budget finds one."""
        first = max(1, int(FIRST_SHARE * self.budget))
        for done, quest in enumerate(quests):
            job.count("Search: {} tasks tried", done, len(quests), self._news(quests))
            self._search(quest, first, round)
        left = [quest for quest in quests if quest.win is None]
        for done, quest in enumerate(left):
            if done >= PATIENCE and not self._has_won:
                break
            job.count("Search: {} tasks tried further", done, len(left), self._news(quests))
            self._search(quest, self.budget - first, round)
        for _ in range(2):  # only the first pass shows which tools tell something
            for quest in quests:
                self._teach(quest)
        job.say(f"Search: ended{self._news(quests)} of {len(quests)}")

    def raised(self) -> list[str]:
        """Name the errors of tries, which the search has taken as refusals."""
        return [f"A try of {tool} ended in an error. {said}" for tool, said in self.errors.items()]

    def way_on(self, quest: Quest, done: Sequence[Action]) -> list[Action] | None:
        """Return a win from the state after some actions, in the manner of the lesson."""
        if quest.win is None or quest.lesson is None:
            return None
        with self._graph(quest) as states:
            win = states.reach(quest.win)
            return self._method(states).way_on(states, win, quest.lesson, done) if win else None

    def _search(self, quest: Quest, budget: int, round: int) -> None:
        with self._graph(quest) as states:
            played = self._played(states, quest) if len(states.nodes) > 1 else {}
            win = self._method(states).find(states, budget, Favoured(played, FAVOUR / round))
            quest.win = win.path if win else None
            self._note(states, win)

    def _teach(self, quest: Quest) -> None:
        if quest.win is None:
            return
        with self._graph(quest) as states:
            win = states.reach(quest.win)
            quest.lesson = self._method(states).lesson(states, win) if win else None

    def _method(self, states: Graph) -> Method:
        if states.root.tried.listed:
            return self.choices
        return self.commands if self.commands.fits(states) else self.calls

    def _note(self, states: Graph, win: Node | None) -> None:
        self._has_won |= bool(win and not states.root.tried.won)

    def _played(self, states: Graph, quest: Quest) -> dict[Node, list[Action]]:
        played: dict[Node, list[Action]] = {}
        for path in quest.played():
            node = states.root
            for action in path:
                played.setdefault(node, []).append(action)
                node = states.after(node, action)
                if node.tried.ended or node.tried.refused:
                    break
        return played

    @contextmanager
    def _graph(self, quest: Quest) -> Iterator[Graph]:
        with graph.opened(quest.task, self.source, quest.states, self.max_steps) as states:
            try:
                yield states
            finally:
                quest.states += [node.tried for node in states.new]
                self.errors = states.errors | self.errors

    def _news(self, quests: Sequence[Quest]) -> str:
        return f". It has a win for {sum(quest.win is not None for quest in quests)}"
