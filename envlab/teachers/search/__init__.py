"""A search for wins that has nothing but the verifier, a reset, and what the policy is shown."""

import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cachetools import LRUCache
from pydantic import Field

from envlab import store
from envlab.core.records import About, Action
from envlab.harness.files import Strict
from envlab.harness.game import Game
from envlab.harness.stack import Stack
from envlab.loop.settings import Experiment
from envlab.loop.teacher import Permission, Teacher
from envlab.loop.teaching import task_of
from envlab.runtime.held_out import require_training
from envlab.store.searches import Searched
from envlab.teachers.search.searcher import Quest, Searcher

RECALLED = 200  # tasks, whose stored searches guide a resumed session's
TAUGHT = 64  # tasks, whose graphs stay in memory while they are taught
PLAYED = 8  # of the policy's episodes on a task


class SearchSettings(Strict):
    budget: int = Field(2000, ge=1, le=10_000_000)
    """The search's tries of one task in one round."""
    explore: bool = False
    """Whether the search may try actions that are costly or touch real things."""


@dataclass
class Findings:
    """What the session has stored of the search, shared by the teachers of all arms."""

    searcher: Searcher | None = None
    searched: dict[str, Searched] = field(default_factory=dict)  # by stack
    taught: LRUCache[str, Quest] = field(default_factory=lambda: LRUCache(TAUGHT))  # likewise
    lock: threading.RLock = field(default_factory=threading.RLock)


class Search(Teacher):
    table = "teacher"
    Settings = SearchSettings
    settings: SearchSettings

    def __init__(self, name: str, settings: Any, experiment: Experiment) -> None:
        super().__init__(name, settings, experiment)
        self._findings = Findings()

    def permission(self, about: About) -> Permission | None:
        if self.settings.explore or about.is_cheap:
            return None
        return Permission(risk_of(self.experiment.benchmark.name), "teacher.explore=true")

    def study(self, tasks: list[Stack]) -> list[str]:
        name = self.experiment.benchmark.name
        if not self._may_try(name):
            return [
                f"A step of {name} may be costly, or touch real things. So the search tries "
                "nothing, and only the policy's own wins teach. To let it call any tool with any "
                "value, many times over, add --set teacher.explore=true."
            ]
        self._search(tasks)
        lacking = [task for task in tasks if not self._findings.searched[task.hash].lesson]
        if 2 * len(lacking) <= len(tasks):
            return []
        return [
            f"The search has no lesson for {len(lacking)} of {len(tasks)} tasks, such as "
            f"{lacking[0].task}. Raise teacher.budget, or name a teacher with --teacher.",
            *self._searcher().raised(),
        ]

    def plan(self, game: Game) -> list[Action] | None:
        task = task_of(game.leg)
        if not self._may_try(task.benchmark):
            return None
        findings = self._findings
        with findings.lock:
            if task.hash not in findings.searched:
                self._search([task])
            searched = findings.searched[task.hash]
            if not searched.lesson:
                return None
            # It is taken out meanwhile, so that two episodes never add to one graph.
            quest = findings.taught.pop(task.hash, None) or self._quest(task, searched)
            searcher = self._searcher()
        way_on = searcher.way_on(quest, game.leg.actions)
        with findings.lock:
            findings.taught[task.hash] = quest
        return way_on

    def _may_try(self, benchmark: str) -> bool:
        return self.settings.explore or self.sampler.benchmarks.about(benchmark).is_cheap

    def _search(self, tasks: list[Stack]) -> None:
        """Search those tasks that have no lesson, once in a round, and store what is found."""
        db = self.sampler.db
        round = store.iterations.current_round(db)
        with self._findings.lock:
            searcher = self._searcher()
            quests = []
            for task in {task.hash: task for task in tasks}.values():
                earlier = self._findings.searched.get(task.hash)
                if not earlier or (not earlier.lesson and earlier.round < round):
                    require_training(task, self.sampler.benchmarks)
                    quests.append(self._quest(task, earlier))
            if not quests:
                return
            stored = [len(quest.states) for quest in quests]
            ended = 0  # a search that is stopped keeps its tries, and goes on in the same round
            try:
                searcher.search(quests, round, self.sampler.job)
                ended = round
            finally:
                found = [
                    (self._record(quest, ended), quest.states[known:])
                    for quest, known in zip(quests, stored, strict=True)
                ]
                store.searches.save(db, found)
                self._findings.searched |= {own.stack: own for own, _ in found}

    def _searcher(self) -> Searcher:
        findings = self._findings
        if findings.searcher is None:
            db = self.sampler.db
            benchmarks = self.sampler.benchmarks
            searcher = Searcher(benchmarks, self.settings.budget, self.experiment.tasks.max_steps)
            for searched in store.searches.every(db):
                task = store.stacks.load(db, searched.stack)
                known = benchmarks.tasks(task.benchmark).get(task.task)
                if known and not known.held_out and self._version(task) == searched.version:
                    findings.searched[searched.stack] = searched
                    if len(findings.searched) <= RECALLED:
                        searcher.recall(self._quest(task, searched))
            findings.searcher = searcher
        return findings.searcher

    def _quest(self, task: Stack, earlier: Searched | None) -> Quest:
        db = self.sampler.db
        return Quest(
            task=task,
            states=store.searches.states(db, earlier) if earlier else [],
            played=partial(store.searches.played_paths, db, task.hash, PLAYED),
            win=earlier.win if earlier else None,
            lesson=earlier.lesson if earlier else None,
        )

    def _record(self, quest: Quest, round: int) -> Searched:
        return Searched(
            task=quest.task.task,
            stack=store.stacks.save(self.sampler.db, quest.task),
            version=self._version(quest.task),
            round=round,
            win=quest.win,
            lesson=quest.lesson if round else None,
        )

    def _version(self, task: Stack) -> str:
        return self.sampler.version(task) or ""


def risk_of(benchmark: str) -> str:
    """Say why the search asks before it tries a benchmark that is not cheap."""
    return (
        f"A step of {benchmark} may be costly, or touch real things, and the search would call "
        "any tool with any value, many times over."
    )
