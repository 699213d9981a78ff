"""What a designer is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from envlab.core.rate import Rate
from envlab.core.records import Action
from envlab.harness.game import Episode
from envlab.harness.layer import Source
from envlab.harness.stack import Contract, Stack, Stage
from envlab.rigger.checks import Report
from envlab.rigger.evidence import Cite, Finding, shortest_win
from envlab.rigger.objective import Objective


@dataclass(frozen=True)
class Diagnosis:
    weakness: str
    text: str
    fact: str  # computed, not written by the designer
    cites: Sequence[Cite]


@dataclass(frozen=True)
class Trial:
    """One strength of a candidate, and how it fared."""

    stack: Stack
    verdict: str
    rate: Rate
    win: Episode | None  # its shortest


@dataclass(frozen=True)
class Past:
    """An earlier candidate of this iteration."""

    stack: Stack
    way: str
    verdict: str
    detail: str
    reason: str | None  # the person's, if they rejected it
    trials: list[Trial]
    fired: dict[str, int]  # how often each hook changed something


@dataclass(frozen=True)
class Proposal:
    way: str
    ladder: list[Stack]  # one idea at several strengths, easiest first
    first: int
    rationale: str


@dataclass(frozen=True)
class Case:
    """Built from training tasks alone."""

    base: Stack
    objective: Objective
    verdict: str  # on the base
    episodes: dict[int, Episode]
    findings: list[Finding]
    diagnosis: Diagnosis | None
    past: list[Past]
    wins: list[Stage]  # whole winning action lists, shortest first, with their origin
    approved: list[Contract]  # on other tasks
    partners: list[Stack]  # tasks that a Chain may lead to
    source: Source
    check: Callable[[Stack], Report]
    seed: int

    @property
    def trials(self) -> dict[str, Trial]:
        return {trial.stack.hash: trial for past in self.past for trial in past.trials}

    @property
    def too_easy(self) -> Stack | None:
        """A stack to make harder: the last Stage found too easy, or else a base that is won."""
        staged = [
            trial.stack
            for trial in self.trials.values()
            if trial.verdict == "too_easy" and isinstance(trial.stack.components[-1], Stage)
        ]
        return staged[-1] if staged else None if self.verdict == "too_hard" else self.base

    @property
    def easy_win(self) -> Episode | None:
        """How the policy wins `too_easy`."""
        stack, trials = self.too_easy, self.trials
        if stack and stack.hash in trials:
            return trials[stack.hash].win
        return self.episodes.get(shortest_win(self.episodes) or 0)

    @property
    def used(self) -> set[str]:
        """The names of the Contracts that this iteration has tried."""
        components = (c for past in self.past for c in past.stack.components)
        return {component.name for component in components if isinstance(component, Contract)}

    @property
    def reusable(self) -> list[Contract]:
        return [contract for contract in self.approved if contract.name not in self.used]

    @property
    def seen_actions(self) -> list[Action]:
        played = [action for episode in self.episodes.values() for action in episode.sent]
        return played + [action for win in self.wins for action in win.actions]


class Designer(Protocol):
    name: str

    def diagnose(self, case: Case) -> Diagnosis: ...

    def write(self, case: Case) -> Proposal | None:
        """None when it has nothing left to propose."""
