"""Searches many tasks, each with the experience of those before it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from envlab.core.records import REPLY, Action
from envlab.harness.layer import Source
from envlab.harness.stack import Stack
from envlab.rollout.job import Job
from envlab.store.searches import Tried
from envlab.teachers.search import graph
from envlab.teachers.search.calling import CallSearch
from envlab.teachers.search.experience import Experience
from envlab.teachers.search.graph import Graph, Node
from envlab.teachers.search.look_ups import LookUps

FIRST_SHARE = 0.1  # of the budget, in the first pass. Easy tasks then guide the search of hard ones
PATIENCE = 10  # tasks that use up their budget, before the search gives up for lack of any win
RECOVERY = 40  # tries, from a state in which the lesson no longer wins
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
    experience: Experience = field(default_factory=Experience)

    def recall(self, quest: Quest) -> None:
        """Take in the experience of an earlier search."""
        with self._graph(quest) as states:
            for node in states.nodes[1:]:
                self.experience.note_try(node)
            if quest.win is not None and (win := states.reach(quest.win)):
                self.experience.note_win(win)

    def search(self, quests: Sequence[Quest], round: int, job: Job) -> None:
        """Give each quest its win and its lesson, where the budget finds one."""
        first = max(1, int(FIRST_SHARE * self.budget))
        for done, quest in enumerate(quests):
            job.count("Search: {} tasks tried", done, len(quests), self._news(quests))
            self._search(quest, first, round)
        left = [quest for quest in quests if quest.win is None]
        for done, quest in enumerate(left):
            if done >= PATIENCE and not self.experience.wins:
                break
            job.count("Search: {} tasks tried further", done, len(left), self._news(quests))
            self._search(quest, self.budget - first, round)
        for _ in range(2):  # only the first pass shows which tools tell something
            for quest in quests:
                self._teach(quest)
        job.say(f"Search: ended{self._news(quests)}")

    def way_on(self, quest: Quest, done: Sequence[Action]) -> list[Action] | None:
        """Return what the lesson has for the state after some actions, or else another win."""
        lesson = quest.lesson
        if lesson is None or list(done) == lesson[: len(done)]:
            return lesson and lesson[len(done) :]
        with graph.opened(quest.task, self.source) as states:
            node = states.root
            for action in done:
                node = states.after(node, action)
            rest = [action for action in lesson if action not in done]
            if node.tried.won and not states.root.tried.won and REPLY in states.tools:
                rest = lesson[-1:]
            if states.is_win(states.reach(rest, node)):
                return rest
            search = CallSearch(states, self.experience, self._steps(states), {}, FAVOUR)
            win = search.run(node, RECOVERY)
            return win.path[len(done) :] if win else None

    def _search(self, quest: Quest, budget: int, round: int) -> None:
        with self._graph(quest) as states:
            favoured = self._favoured(states, quest) if len(states.nodes) > 1 else {}
            steps = self._steps(states)
            search = CallSearch(states, self.experience, steps, favoured, FAVOUR / round)
            if win := search.run(states.root, budget):
                win = LookUps(states, self.experience, steps).shortened(win)
                self.experience.note_win(win)
                quest.win = win.path

    def _teach(self, quest: Quest) -> None:
        if quest.win is None:
            return
        with self._graph(quest) as states:
            win = states.reach(quest.win)
            lesson = win and LookUps(states, self.experience, self._steps(states)).lesson(win)
            quest.lesson = lesson.path if lesson else None

    def _favoured(self, states: Graph, quest: Quest) -> dict[Node, list[Action]]:
        favoured: dict[Node, list[Action]] = {}
        for path in quest.played():
            node = states.root
            for action in path:
                favoured.setdefault(node, []).append(action)
                node = states.after(node, action)
                if node.tried.ended or node.tried.refused:
                    break
        return favoured

    @contextmanager
    def _graph(self, quest: Quest) -> Iterator[Graph]:
        with graph.opened(quest.task, self.source, quest.states) as states:
            try:
                yield states
            finally:
                quest.states += [node.tried for node in states.new]

    def _steps(self, states: Graph) -> int:
        return self.max_steps or states.about.max_steps

    def _news(self, quests: Sequence[Quest]) -> str:
        return f". It has won {sum(quest.win is not None for quest in quests)} of {len(quests)}"
