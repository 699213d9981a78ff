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
            if own.round == 1 and own.depth < self.depth and not self._later(one):
                self.begin(NewIteration(base=one.body, kind=own.kind, ordinal=own.depth + 1))

    def reject(self, number: int, reason: str = "", *, by: Decider = Decider.PERSON) -> None:
        """Reject a candidate, with a reason for the designer."""
        with self.db.transaction():
            self._decide(self._undecided(number), Approval.REJECTED, by, reason.strip() or None)

    def undo(self, number: int) -> None:
        """Undo the decision on a candidate, and close the iterations that built on an approval."""
        with self.db.transaction():
            one = store.candidates.get(self.db, number)
            if one.decision is None:
                raise InputError(f"Candidate {number} has no decision to undo.")
            for undone in self._decide(one, None, Decider.PERSON):
                store.iterations.update(self.db, undone.iteration, closed=None)
                for later in self._later(undone) if one.decision is Approval.APPROVED else ():
                    store.iterations.update(self.db, later.id, closed=Closure.WITHDRAWN)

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
            own = store.iterations.get(self.db, iteration)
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

    def _later(self, one: Candidate) -> list[Iteration]:
        """Return the task's iterations that come after this candidate's, in depth or in round."""
        own = (i for i in store.iterations.every(self.db) if i.task == one.task and not i.control)
        return [i for i in own if i.ordinal > one.ordinal and i.closed is not Closure.WITHDRAWN]

    def _undecided(self, number: int, to_be: str | None = None) -> Candidate:
        """Return a candidate with a verdict and no decision. With `to_be`, a playable one."""
        one = store.candidates.get(self.db, number)
        if one.control:
            raise InputError(f"Candidate {number} belongs to the {one.control} control.")
        if one.verdict is None:
            raise InputError(f"Candidate {number} has no verdict yet.")
        if one.decision:
            raise InputError(f"Candidate {number} is {one.decision} already. Undo that first.")
        if to_be and not one.verdict.from_rollouts:
            raise InputError(f"Candidate {number} cannot be {to_be}: {one.detail}")
        return one
