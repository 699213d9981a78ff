"""What a person can do about a review card or an iteration. Each is one transaction."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.stack import Stack
from envlab.store import (
    Approval,
    Arm,
    Candidate,
    Card,
    Closure,
    Database,
    Decider,
    Iteration,
    Phase,
)
from envlab.store.candidates import PERSON, Proposal
from envlab.store.iterations import NewIteration

log = logging.getLogger(__name__)
MORE = 8  # rollouts


@dataclass(frozen=True)
class Decision:
    """What a person, or a program in a person's place, says of a review card."""

    approve: bool = False
    reason: str = ""  # for the designer, with a rejection


Approver = Callable[[Card], Decision | None]  # None leaves the candidate waiting


def auto(card: object) -> Decision:
    """Approve whatever the verdict accepts."""
    return Decision(approve=True)


@dataclass(frozen=True)
class Idea:
    """A stack that a person brings, at each strength that it may be tried at."""

    kind: str  # of its task
    proposal: Proposal


@dataclass(frozen=True)
class Dependents:
    """What rests on an approval."""

    iterations: list[int]
    approved: list[Candidate]
    rounds: list[int]  # whose learning and scores do


def dependents(db: Database, *numbers: int) -> Dependents:
    """Return what else an undo of these candidates' cards would withdraw."""
    approved = store.candidates.approved(db)
    undone: dict[int, Candidate] = {}
    for candidate in approved:
        if candidate.id in numbers and candidate.id not in undone:
            undone |= {other.id: other for other in store.candidates.on_card(db, candidate.id)}
    if not undone:
        return Dependents(iterations=[], approved=[], rounds=[])
    later = _later_iterations(db, list(undone.values()))
    first_round = min(candidate.round for candidate in undone.values())
    return Dependents(
        iterations=later,
        approved=[
            other for other in approved if other.iteration in later and other.id not in undone
        ],
        rounds=[round for round in store.arms.rounds(db) if round >= first_round],
    )


@dataclass
class Review:
    db: Database
    attempts: int  # that a designer has at each iteration
    depth: int  # how many approvals may build on each other

    def begin(self, *iterations: NewIteration) -> list[int]:
        """Store new iterations, and return their ids."""
        with self.db.transaction():
            return [store.iterations.begin(self.db, i, self.attempts) for i in iterations]

    def bring(self, ideas: Sequence[Idea]) -> list[int]:
        """Put stacks up for a verdict, and return the new candidates. Known ones are left out."""
        db = self.db
        added = []
        with db.transaction():
            known = store.candidates.imported(db)
            round = store.iterations.current_round(db)
            taught = store.arms.latest(db, Arm.HARNESSED, round - 1)
            for idea in ideas:
                stack = idea.proposal.variants[idea.proposal.first]
                if stack.hash in known:
                    continue
                known.add(stack.hash)
                new = NewIteration(base=stack.bare(), kind=idea.kind, round=round, taught=taught)
                iteration = store.iterations.begin(db, new, max_attempts=0)
                added.append(store.candidates.propose(db, iteration, 0, PERSON, idea.proposal))
        return added

    def approve(self, number: int, *, override: bool = False, by: Decider = Decider.PERSON) -> None:
        """Approve a candidate, and begin an iteration on top of it if the recipe goes deeper."""
        with self.db.transaction():
            candidate = self._undecided(number, "approved")
            if not (candidate.accepted or override):
                raise InputError(
                    f"Candidate {number} is {candidate.verdict}. Approving it is an override."
                )
            self._decide(candidate, Approval.APPROVED, by)
            own = store.iterations.get(self.db, candidate.iteration)
            may_go_deeper = own.round == 1 and own.depth < self.depth
            if may_go_deeper and not _later_iterations(self.db, [candidate]):
                deeper = NewIteration(
                    base=candidate.body,
                    kind=own.kind,
                    depth=own.depth + 1,
                    version=own.version,
                    designer=own.designer,
                )
                self.begin(deeper)

    def reject(self, number: int, reason: str = "", *, by: Decider = Decider.PERSON) -> None:
        """Reject a candidate, with a reason for the designer."""
        with self.db.transaction():
            self._decide(self._undecided(number), Approval.REJECTED, by, reason.strip() or None)

    def undo(self, number: int) -> None:
        """Undo the decision on a candidate, and all that rested on it if it was an approval."""
        with self.db.transaction():
            candidate = store.candidates.get(self.db, number)
            resting = dependents(self.db, number)
            if candidate.decision is None:
                raise InputError(f"Candidate {number} has no decision to undo.")
            round = self._standing(candidate.iteration).round
            undone = self._decide(candidate, None, Decider.PERSON)
            for other in undone:
                store.iterations.update(self.db, other.iteration, closed=None)
            if candidate.decision is not Approval.APPROVED:
                return
            for later in resting.iterations:
                store.iterations.update(self.db, later, closed=Closure.WITHDRAWN)
            for other in resting.approved:
                store.candidates.decide(self.db, other, None, Decider.UNDO)
            store.skills.withdraw(self.db, round, [c.stack for c in undone + resting.approved])
            store.arms.withdraw(self.db, round)
            store.meta.ROUND.set(self.db, round)

    def decide_all(self, numbers: Sequence[int], decision: Decision, override: bool) -> None:
        """Decide on several cards, or on none if one is refused. One undo takes it back."""
        with self.db.transaction():
            for number in numbers:
                if decision.approve:
                    self.approve(number, override=override)
                else:
                    self.reject(number, decision.reason)

    def undo_all(self, numbers: Sequence[int]) -> None:
        """Undo the decisions on several cards, the newest first, as it may rest on the others."""
        with self.db.transaction():
            for n, number in enumerate(sorted(numbers, reverse=True)):
                if not n or store.candidates.get(self.db, number).decision:  # cards are shared
                    self.undo(number)

    def more(self, number: int) -> None:
        """Have a candidate judged again, on more rollouts."""
        with self.db.transaction():
            candidate = self._undecided(number, "played")
            store.candidates.reopen(self.db, number, candidate.rollouts + MORE)
            store.iterations.update(self.db, candidate.iteration, closed=None)

    def edit(self, number: int, stack: Stack) -> int:
        """Submit an edit as a new candidate, reject the original, and return the new id."""
        with self.db.transaction():
            candidate = store.candidates.get(self.db, number)
            if stack.hash == candidate.stack:
                raise InputError("Nothing was changed.")
            added = self.submit(candidate.iteration, stack, f"An edit of candidate {number}.")
            if candidate.verdict and candidate.decision is None:
                self._decide(
                    candidate, Approval.REJECTED, Decider.EDIT, f"replaced by candidate {added}"
                )
            return added

    def submit(self, iteration: int, stack: Stack, rationale: str) -> int:
        """Store a person's own candidate and return its id. It uses up no attempt."""
        with self.db.transaction():
            own = self._standing(iteration)
            if stack.bare() != store.stacks.load(self.db, own.base).bare() or not stack.components:
                raise InputError(f"The stack must wrap {own.task} in at least one component.")
            store.iterations.update(self.db, iteration, closed=None)
            proposal = Proposal([stack], rationale, way="manual")
            return store.candidates.propose(self.db, iteration, own.attempts, PERSON, proposal)

    def skip(self, iteration: int) -> None:
        """Set a task aside, or take it up again."""
        with self.db.transaction():
            own = store.iterations.get(self.db, iteration)
            if own.phase is Phase.DONE and own.closed is not Closure.SKIPPED:
                raise InputError("This task is done already.")
            closed = None if own.closed else Closure.SKIPPED
            store.iterations.update(self.db, iteration, closed=closed)

    def _decide(
        self,
        candidate: Candidate,
        decision: Approval | None,
        by: Decider,
        reason: str | None = None,
    ) -> list[Candidate]:
        """Decide on all candidates of a card, and return them. An edit replaces only its own."""
        decided = (
            [candidate] if by is Decider.EDIT else store.candidates.on_card(self.db, candidate.id)
        )
        for other in decided:
            store.candidates.decide(self.db, other, decision, by, reason)
            log.info("Candidate %d: %s by %s", other.id, decision or "undone", by)
        return decided

    def _standing(self, iteration: int) -> Iteration:
        """Return an iteration, unless it was withdrawn or is outdated."""
        own = store.iterations.get(self.db, iteration)
        if own.outdated:
            raise InputError("This rested on something that has changed since, so it is outdated.")
        if own.closed is Closure.WITHDRAWN:
            raise InputError("This rested on an approval that was undone, so it is withdrawn.")
        return own

    def _undecided(self, number: int, to_be: str | None = None) -> Candidate:
        """Return a candidate with a verdict and no decision. With `to_be`, a playable one."""
        candidate = store.candidates.get(self.db, number)
        self._standing(candidate.iteration)
        if candidate.control:
            raise InputError(f"Candidate {number} belongs to the {candidate.control} control.")
        if candidate.verdict is None:
            raise InputError(f"Candidate {number} has no verdict yet.")
        if candidate.decision:
            raise InputError(
                f"Candidate {number} is {candidate.decision} already. Undo that first."
            )
        if to_be and not candidate.verdict.from_rollouts:
            raise InputError(f"Candidate {number} cannot be {to_be}: {candidate.detail}")
        return candidate


def _later_iterations(db: Database, approved: list[Candidate]) -> list[int]:
    """Return the deeper iterations of these candidates' tasks, and those of later rounds."""
    first_round = min(candidate.round for candidate in approved)
    later = []
    for iteration in store.iterations.every(db):
        same_task = [candidate for candidate in approved if candidate.task == iteration.task]
        is_deeper = any(iteration.depth > candidate.depth for candidate in same_task)
        is_later = is_deeper or iteration.round > first_round
        if is_later and iteration.closed is not Closure.WITHDRAWN:
            later.append(iteration.id)
    return later
