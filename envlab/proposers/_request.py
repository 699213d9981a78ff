"""What the proposers that ask a model tell it about a task."""

import random
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import Field

from envlab import store
from envlab.core.records import Action
from envlab.harness.files import Strict
from envlab.harness.game import Episode
from envlab.harness.stack import Contract, Stack, Stage
from envlab.loop.criterion import Criterion
from envlab.loop.task_run import Evidence, TaskRun
from envlab.scoring.weaknesses import shortest_win
from envlab.store import Candidate, Diagnosis, Verdict

WayName = Literal["prefix", "explore", "library", "python", "chain", "reuse"]
PARTNERS = 4  # that are offered
PARTNERS_CONSIDERED = 200  # of each chained benchmark


class WaySettings(Strict):
    ways: tuple[WayName, ...] = Field(
        ("prefix", "explore", "library", "python", "reuse"), min_length=1
    )
    """The ways in which a designer model may write a component."""


@dataclass
class DesignRequest:
    """All that a designer model may read. It comes from training tasks alone."""

    task: TaskRun
    evidence: Evidence
    criterion: Criterion
    ways: tuple[WayName, ...]

    @property
    def diagnosis(self) -> Diagnosis:
        assert self.evidence.diagnosis
        return self.evidence.diagnosis

    @property
    def past(self) -> list[Candidate]:
        """The earlier candidates that have a verdict."""
        return [candidate for candidate in self.task.candidates if candidate.verdict]

    @property
    def fired(self) -> dict[str, int]:
        """How often each hook of the last candidate changed something."""
        return store.cards.fired(self.task.db, self.past[-1]) if self.past else {}

    @cached_property
    def wins(self) -> list[Stage]:
        return self.task.wins()

    @property
    def seen_actions(self) -> list[Action]:
        return seen_actions(self.task, self.wins)

    @property
    def too_easy(self) -> Stack | None:
        """A stack to make harder: the last Stage found too easy, or else a base that is won."""
        for tested in reversed(self.task.tested.values()):
            if tested.verdict is Verdict.TOO_EASY and isinstance(
                tested.stack.components[-1], Stage
            ):
                return tested.stack
        return None if self.evidence.too_hard else self.task.base

    @property
    def to_wrap(self) -> Stack:
        """The stack that the next component goes on."""
        return self.too_easy or self.task.base

    @property
    def easy_win(self) -> Episode | None:
        """How the policy wins `too_easy`."""
        stack = self.too_easy
        if stack and stack.hash in self.task.tested:
            return self.task.tested[stack.hash].win
        episodes = self.task.episodes
        return episodes.get(shortest_win(episodes) or 0)

    @property
    def used(self) -> set[str]:
        """The names of the Contracts that were tried on this task."""
        return {contract.name for past in self.past for contract in _contracts(past.body)}

    @cached_property
    def reusable(self) -> list[Contract]:
        """The Contracts that were approved on other tasks, and not yet tried on this one."""
        approved = store.candidates.approved(self.task.db)
        elsewhere = [other.body for other in approved if other.task != self.task.base.task]
        contracts = [contract for stack in elsewhere for contract in _contracts(stack)]
        return [contract for contract in contracts if contract.name not in self.used]

    @property
    def ending_tools(self) -> set[str]:
        """The tools that ended the episode each time that the policy called them."""
        steps = [step for episode in self.task.episodes.values() for step in episode.steps]
        called = {step.sent.name for step in steps}
        return called - {step.sent.name for step in steps if not step.terminated}

    @cached_property
    def partners(self) -> list[Stack]:
        """A few training tasks that a Chain may lead to."""
        if "chain" not in self.ways:
            return []
        experiment = self.task.bench.experiment
        benchmarks = self.task.benchmarks
        partners = [experiment.bare(task) for task in experiment.training_tasks(benchmarks)]
        for chained in experiment.chained:
            tasks = benchmarks.tasks(chained.name).values()
            training = [task.id for task in tasks if not task.held_out][:PARTNERS_CONSIDERED]
            sound = benchmarks.sound(chained.name, training)
            partners += [Stack(benchmark=chained.name, task=task) for task in sound]
        others = [stack for stack in partners if stack != self.task.base.bare()]
        return random.Random(self.task.seed).sample(others, min(PARTNERS, len(others)))


def seen_actions(task: TaskRun, wins: list[Stage]) -> list[Action]:
    """Return the actions of the policy's episodes, and those of these wins."""
    played = [action for episode in task.episodes.values() for action in episode.sent]
    return played + [action for win in wins for action in win.actions]


def _contracts(stack: Stack) -> list[Contract]:
    return [component for component in stack.components if isinstance(component, Contract)]
