"""Runs the rigger's phases as jobs, several at once, each with its own cancellation."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Protocol

from envlab import store
from envlab.core.cancellation import cancelled_by
from envlab.core.errors import Cancelled, Fault
from envlab.rigger.review import Decision, Review
from envlab.rollout.job import Job
from envlab.store import Card, Database, Decider, Iteration

log = logging.getLogger(__name__)
Approver = Callable[[Card], Decision | None]  # None leaves the candidate waiting


class Work(Protocol):
    iteration: Iteration

    def advance(self) -> None:
        """Do the iteration's current phase."""


def auto(card: object) -> Decision:
    """Approve whatever the verdict accepts."""
    return Decision(approve=True)


@dataclass
class RiggerJobs:
    db: Database
    review: Review
    rigger: Callable[[Iteration, Job], Work]
    width: Callable[[], int]  # how many may run at once
    by_weakness: bool  # a card holds many tasks, so nobody is asked until all have been played
    active: dict[int, Job] = field(default_factory=dict)  # by iteration
    _starting: threading.Lock = field(default_factory=threading.Lock)

    def run(
        self,
        approver: Approver | None,
        wanted: Callable[[int], bool] = lambda iteration: True,
        report: Callable[[Iteration], None] = lambda iteration: None,
    ) -> None:
        """Work on the `wanted` iterations until all wait for a person. Report each phase."""
        running: dict[Future[bool], int] = {}
        asked: set[tuple[int, int]] = set()
        with ThreadPoolExecutor(64) as pool:
            try:
                while True:
                    if approver and not self.by_weakness:
                        self._ask(approver, asked)
                    for number in (iteration.id for iteration in store.iterations.ready(self.db)):
                        if running and len(running) >= self.width():
                            break
                        if number not in running.values() and (work := self._start(number, wanted)):
                            running[pool.submit(self._finish, work)] = number
                    if not running:
                        if approver and self.by_weakness:
                            self._ask(approver, asked)
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        number = running.pop(future)
                        if future.result():
                            report(store.iterations.get(self.db, number))
            finally:
                self.cancel()

    def advance(self, number: int) -> None:
        """Do one phase of an iteration, in this thread."""
        if rigger := self._start(number, lambda iteration: True):
            self._finish(rigger)

    def cancel(self, number: int | None = None) -> None:
        """Cancel one iteration's job, or all jobs. What they have finished is kept."""
        with self._starting:
            for iteration, job in list(self.active.items()):
                if number in (None, iteration):
                    job.cancelled.set()

    def _start(self, number: int, wanted: Callable[[int], bool]) -> Work | None:
        with self._starting:  # so that a pause or a skip either prevents the job or cancels it
            if not wanted(number):
                return None
            if not (iteration := store.iterations.get(self.db, number)).phase.automatic:
                return None
            self.active[number] = job = Job(iteration.phase)
        try:
            return self.rigger(iteration, job)
        except BaseException:
            del self.active[number]
            raise

    def _finish(self, rigger: Work) -> bool:
        """Return False if it was cancelled. A failed benchmark or model stops the iteration."""
        iteration = rigger.iteration
        log.info("Iteration %d (%s): %s", iteration.id, iteration.task, iteration.phase)
        try:
            with cancelled_by(self.active[iteration.id].cancelled):
                rigger.advance()
        except Fault as fault:
            log.exception("Iteration %d was stopped", iteration.id)
            error = f"The {fault.source} failed: {fault}"
            store.iterations.update(self.db, iteration.id, error=error)
        except Cancelled:
            if not self.active[iteration.id].cancelled.is_set():  # the session was closed
                raise
            return False
        finally:
            del self.active[iteration.id]
        return True

    def _ask(self, approver: Approver, asked: set[tuple[int, int]]) -> None:
        by = Decider.AUTO if approver is auto else Decider.PERSON
        for one in store.candidates.waiting(self.db):
            if (one.id, one.rollouts) not in asked:
                asked.add((one.id, one.rollouts))
                decision = approver(store.cards.get(self.db, one.id))
                if decision and one in store.candidates.waiting(self.db):  # the lab may decide
                    if decision.approve:
                        self.review.approve(one.id, by=by)
                    else:
                        self.review.reject(one.id, decision.reason, by=by)
