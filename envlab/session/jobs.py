"""Runs the rigger's phases as jobs, several at once, each with its own cancellation."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from envlab import store
from envlab.core.cancellation import cancelled_by
from envlab.core.errors import Cancelled, Fault
from envlab.loop import round
from envlab.loop.review import Approver, Review
from envlab.rollout.job import Job
from envlab.store import Candidate, Database, Iteration

log = logging.getLogger(__name__)
THREADS = 64


@dataclass(frozen=True)
class Work:
    iteration: Iteration
    step: Callable[[], None]


@dataclass
class RiggerJobs:
    db: Database
    review: Review
    prepare: Callable[[Iteration, Job], Callable[[], None]]  # gives the step that is due
    width: Callable[[], int]  # how many may run at once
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

        def ask(cards: Callable[[Database], Sequence[Candidate]]) -> bool:
            """Ask about each of these cards once, and return whether there was a new one."""
            if approver is None:
                return False
            new = [card for card in cards(self.db) if (card.id, card.rollouts) not in asked]
            for card in new:
                asked.add((card.id, card.rollouts))
                round.review(card, approver, self.review)
            return bool(new)

        with ThreadPoolExecutor(THREADS) as pool:
            try:
                while True:
                    ask(store.candidates.waiting_alone)
                    for number in (iteration.id for iteration in store.iterations.ready(self.db)):
                        if running and len(running) >= self.width():
                            break
                        if number not in running.values() and (work := self._start(number, wanted)):
                            running[pool.submit(self._finish, work)] = number
                    # A card of many tasks is whole only when all of them have been played.
                    if not running and not ask(store.candidates.waiting):
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        number = running.pop(future)
                        if future.result():
                            report(store.iterations.get(self.db, number))
            finally:
                self.cancel()

    def advance(self, number: int) -> None:
        """Do one phase of an iteration, in this thread."""
        if work := self._start(number, lambda iteration: True):
            self._finish(work)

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
            return Work(iteration, self.prepare(iteration, job))
        except BaseException:
            del self.active[number]
            raise

    def _finish(self, work: Work) -> bool:
        """Return False if it was cancelled. A failed benchmark or model stops the iteration."""
        iteration = work.iteration
        log.info("Iteration %d (%s): %s", iteration.id, iteration.task, iteration.phase)
        try:
            with cancelled_by(self.active[iteration.id].cancelled):
                work.step()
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
