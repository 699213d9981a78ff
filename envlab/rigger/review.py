"""What a person can do about a review card or an iteration. Each is one transaction."""

import logging
from dataclasses import dataclass

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.stack import Stack
from envlab.store import Approval, Candidate, Closure, Database, Decider, Iteration, Phase
from envlab.store.candidates import Proposal
from envlab.store.iterations import NewIteration

log = logging.getLogger(__name__)
MORE = 8  # rollouts


@dataclass(frozen=True)
class Decision:
    approve: bool = False
    reason: str = ""  # for the designer, with a rejection


@dataclass(frozen=True)
class Dependents:
    """What rests on an approval."""

    iterations: list[int]
    approved: list[Candidate]
    rounds: list[int]  # whose learning and scores do


def dependents(db: Database, number: int) -> Dependents:
    """Return what an undo of a candidate's card would withdraw."""
    card = store.candidates.on_card(db, number)
    if not card or card[0].decision is not Approval.APPROVED:
        return Dependents([], [], [])
    later, round = _later(db, card), store.iterations.get(db, card[0].iteration).round
    approved = [one for one in store.candidates.approved(db) if one.iteration in later]
    return Dependents(later, approved, [n for n in store.arms.rounds(db) if n >= round])


@dataclass
class Review:
    db: Database
    attempts: int  # that a designer has at each iteration
    depth: int  # how many approvals may build on each other

    def begin(self, *iterations: NewIteration) -> list[int]:
        """Store new iterations, and return their ids."""
        with self.db.transaction():
            return [store.iterations.begin(self.db, i, self.attempts) for i in iterations]

    def approve(self, number: int, *, override: bool = False, by: Decider = Decider.PERSON) -> None:
        """Approve a candidate, and begin an iteration on top of it if the recipe goes deeper."""
        with self.db.transaction():
            one = self._undecided(number, "approved")
            if not (one.accepted or override):
                raise InputError(f"The verdict is {one.verdict}. Approving it is an override.")
            self._decide(one, Approval.APPROVED, by)
            own = store.iterations.get(self.db, one.iteration)
            if own.round == 1 and own.depth < self.depth and not _later(self.db, [one]):
                self.begin(NewIteration(base=one.body, kind=own.kind, ordinal=own.depth + 1))

    def reject(self, number: int, reason: str = "", *, by: Decider = Decider.PERSON) -> None:
        """Reject a candidate, with a reason for the designer."""
        with self.db.transaction():
            self._decide(self._undecided(number), Approval.REJECTED, by, reason.strip() or None)

    def undo(self, number: int) -> None:
        """Undo the decision on a candidate, and all that rested on it if it was an approval."""
        with self.db.transaction():
            one, resting = store.candidates.get(self.db, number), dependents(self.db, number)
            if one.decision is None:
                raise InputError(f"Candidate {number} has no decision to undo.")
            round = self._standing(one.iteration).round
            undone = self._decide(one, None, Decider.PERSON)
            for candidate in undone:
                store.iterations.update(self.db, candidate.iteration, closed=None)
            if one.decision is not Approval.APPROVED:
                return
            for later in resting.iterations:
                store.iterations.update(self.db, later, closed=Closure.WITHDRAWN)
            for candidate in resting.approved:
                store.candidates.decide(self.db, candidate, None, Decider.UNDO)
            store.skills.withdraw(self.db, round, [c.stack for c in undone + resting.approved])
            store.arms.withdraw(self.db, round)
            store.meta.ROUND.set(self.db, round)

    def more(self, number: int) -> None:
        """Have a candidate judged again, on more rollouts."""
        with self.db.transaction():
            one = self._undecided(number, "played")
            store.candidates.reopen(self.db, number, one.rollouts + MORE)
            store.iterations.update(self.db, one.iteration, closed=None)

    def edit(self, number: int, stack: Stack) -> int:
        """Submit an edit as a new candidate, reject the original, and return the new id."""
        with self.db.transaction():
            one = store.candidates.get(self.db, number)
            if stack.hash == one.stack:
                raise InputError("Nothing was changed.")
            added = self.submit(one.iteration, stack, f"An edit of candidate {number}.")
            if one.verdict and one.decision is None:
                self._decide(one, Approval.REJECTED, Decider.EDIT, f"replaced by candidate {added}")
            return added

    def submit(self, iteration: int, stack: Stack, rationale: str) -> int:
        """Store a person's own candidate and return its id. It uses up no attempt."""
        with self.db.transaction():
            own = self._standing(iteration)
            if stack.bare() != store.stacks.load(self.db, own.base).bare() or not stack.components:
                raise InputError(f"The stack must wrap {own.task} in at least one component.")
            store.iterations.update(self.db, iteration, closed=None)
            proposal = Proposal("manual", [stack], 0, rationale)
            return store.candidates.propose(self.db, iteration, own.attempts, "person", proposal)

    def skip(self, iteration: int) -> None:
        """Set a task aside, or take it up again."""
        with self.db.transaction():
            own = store.iterations.get(self.db, iteration)
            if own.phase is Phase.DONE and own.closed is not Closure.SKIPPED:
                raise InputError("This task is done already.")
            closed = None if own.closed else Closure.SKIPPED
            store.iterations.update(self.db, iteration, closed=closed)

    def _decide(
        self, one: Candidate, decision: Approval | None, by: Decider, reason: str | None = None
    ) -> list[Candidate]:
        """Decide on all candidates of a card, and return them. An edit replaces only its own."""
        decided = [one] if by is Decider.EDIT else store.candidates.on_card(self.db, one.id)
        for candidate in decided:
            store.candidates.decide(self.db, candidate, decision, by, reason)
            log.info("Candidate %d: %s by %s", candidate.id, decision or "undone", by)
        return decided

    def _standing(self, iteration: int) -> Iteration:
        """Return an iteration, unless it was withdrawn."""
        own = store.iterations.get(self.db, iteration)
        if own.closed is Closure.WITHDRAWN:
            raise InputError("This rested on an approval that was undone, so it is withdrawn.")
        return own

    def _undecided(self, number: int, to_be: str | None = None) -> Candidate:
        """Return a candidate with a verdict and no decision. With `to_be`, a playable one."""
        one = store.candidates.get(self.db, number)
        self._standing(one.iteration)
        if one.control:
            raise InputError(f"Candidate {number} belongs to the {one.control} control.")
        if one.verdict is None:
            raise InputError(f"Candidate {number} has no verdict yet.")
        if one.decision:
            raise InputError(f"Candidate {number} is {one.decision} already. Undo that first.")
        if to_be and not one.verdict.from_rollouts:
            raise InputError(f"Candidate {number} cannot be {to_be}: {one.detail}")
        return one


def _later(db: Database, card: list[Candidate]) -> list[int]:
    """Return the deeper iterations of a card's tasks, and all iterations of later rounds."""
    own, tasks = store.iterations.get(db, card[0].iteration), {one.task for one in card}
    return [
        one.id
        for one in store.iterations.every(db)
        if one.closed is not Closure.WITHDRAWN
        and (one.round > own.round or (one.depth > own.depth and one.task in tasks))
    ]
