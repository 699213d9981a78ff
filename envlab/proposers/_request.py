"""What a designer is given, and what it gives back."""

from dataclasses import dataclass
from typing import Protocol

from envlab.core.records import Action
from envlab.harness.game import Episode
from envlab.harness.layer import Source
from envlab.harness.stack import Contract, Stack, Stage
from envlab.rigger.checks import Check
from envlab.rigger.evidence import Finding, shortest_win
from envlab.rigger.history import Tested
from envlab.rigger.objective import Objective
from envlab.store import Candidate, Diagnosis, Verdict
from envlab.store.candidates import Proposal


@dataclass(frozen=True)
class DesignRequest:
    """All that a designer may read. It comes from training tasks alone."""

    base: Stack
    objective: Objective
    too_hard: bool  # the base is
    episodes: dict[int, Episode]
    findings: list[Finding]
    diagnosis: Diagnosis | None
    past: list[Candidate]  # of this iteration
    fired: dict[str, int]  # how often each hook of the last of those changed something
    tested: dict[str, Tested]
    wins: list[Stage]  # whole winning action lists, shortest first, with their origin
    approved: list[Contract]  # on other tasks
    partners: list[Stack]  # tasks that a Chain may lead to
    source: Source
    check: Check
    seed: int

    @property
    def too_easy(self) -> Stack | None:
        """A stack to make harder: the last Stage found too easy, or else a base that is won."""
        easy = [one.stack for one in self.tested.values() if one.verdict is Verdict.TOO_EASY]
        staged = [stack for stack in easy if isinstance(stack.components[-1], Stage)]
        return staged[-1] if staged else None if self.too_hard else self.base

    @property
    def easy_win(self) -> Episode | None:
        """How the policy wins `too_easy`."""
        if (stack := self.too_easy) and stack.hash in self.tested:
            return self.tested[stack.hash].win
        return self.episodes.get(shortest_win(self.episodes) or 0)

    @property
    def used(self) -> set[str]:
        """The names of the Contracts that this iteration has tried."""
        components = (c for past in self.past for c in past.body.components)
        return {component.name for component in components if isinstance(component, Contract)}

    @property
    def reusable(self) -> list[Contract]:
        return [contract for contract in self.approved if contract.name not in self.used]

    @property
    def ending_tools(self) -> set[str]:
        """The tools that ended the episode each time that the policy called them."""
        steps = [step for episode in self.episodes.values() for step in episode.steps]
        return {s.sent.name for s in steps} - {s.sent.name for s in steps if not s.terminated}

    @property
    def seen_actions(self) -> list[Action]:
        played = [action for episode in self.episodes.values() for action in episode.sent]
        return played + [action for win in self.wins for action in win.actions]


class Designer(Protocol):
    name: str

    def diagnose(self, request: DesignRequest) -> Diagnosis:
        """Name the policy's weakness, with the steps that show it."""

    def write(self, request: DesignRequest) -> Proposal | None:
        """Propose a component, or return None if there is nothing left to try."""
