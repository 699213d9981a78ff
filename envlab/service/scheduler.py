"""Runs a session's jobs at the pace that a person sets."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from envlab import store
from envlab.core.cancellation import POLL
from envlab.core.errors import Cancelled, EnvlabError
from envlab.loop.review import Approver
from envlab.rollout.job import Job
from envlab.service.status import Pace
from envlab.session import learning, stressing
from envlab.session.session import OpenSession
from envlab.store import Iteration, Phase

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scoring:
    """A score that is asked for."""

    held_out: bool
    under_stress: bool


class Scheduler:
    """`listener` hears how learning and scoring go."""

    def __init__(
        self,
        session: OpenSession,
        pace: Pace = Pace.PAUSED,
        listener: Callable[[str], None] | None = None,
    ) -> None:
        self.session = session
        self.pace = pace
        self.listener = listener
        self.unattended = pace is Pace.RUN
        self.error: str | None = None
        self.rounds: int | None = None  # to learn and score up to, once all is rigged and reviewed
        self.scoring: Scoring | None = None
        self.evaluation = Job()
        self.wake = threading.Event()  # set when there may be new work
        self.is_out_of_time = False
        self._asked: set[int] = set()  # iterations that get one phase even while paused
        self._judged: set[int] = set()  # and those that go on until they have a verdict
        self._spent = 0.0
        self._since = 0.0
        self._finished = set[int]()

    def set_pace(self, pace: Pace) -> None:
        """Run, run to the next review, or pause when the current phases end."""
        self.pace = pace
        self.wake.set()

    def evolve(self, rounds: int) -> None:
        """Rig, learn and score, until round `rounds` is scored."""
        learning.prepare_rounds(self.session, rounds)
        self.rounds = rounds
        self.error = None
        self.set_pace(Pace.RUN)

    def step(self, iteration: int) -> None:
        """Do one phase of an iteration, even while paused."""
        self._asked.add(iteration)
        self.wake.set()

    def judge(self, iteration: int) -> None:
        """Work on an iteration until its candidates have verdicts, even while paused."""
        if self.error or store.iterations.get(self.session.db, iteration).error:
            self.retry()
        self._judged.add(iteration)
        self.step(iteration)

    def score(self, held_out: bool, *, under_stress: bool = False) -> None:
        """Score the policy, as soon as the current phases end."""
        self.scoring = Scoring(held_out, under_stress)
        self.error = None
        self.wake.set()

    def cancel(self) -> None:
        """Pause, and cancel every job."""
        self.pace = Pace.PAUSED
        self.scoring = None
        self._asked.clear()
        self._judged.clear()
        self.session.jobs.cancel()
        self.evaluation.cancelled.set()

    @contextmanager
    def within(self, seconds: float | None) -> Iterator[None]:
        """Cancel the block's work after so many seconds, if there is a limit."""

        def stop() -> None:
            if not ended.wait(seconds):
                self.is_out_of_time = True
                while not ended.is_set():  # a job may have been about to begin
                    self.cancel()
                    self.wake.set()
                    ended.wait(POLL)

        ended = threading.Event()
        clock = threading.Thread(target=stop, daemon=True)
        clock.start()
        try:
            yield
        except Cancelled:
            if not self.is_out_of_time:
                raise
        finally:
            ended.set()
            clock.join()

    def job(self) -> Job:
        """Return a new job for work beside rigging, which `cancel` ends."""
        self.evaluation = Job(listener=self.listener)
        return self.evaluation

    def retry(self) -> None:
        """Forget the last error, and take up what errors have stopped."""
        self.error = None
        self.session.retry()
        self.wake.set()

    def serve(self) -> None:
        """Work whenever told to, for ever. An error pauses the work, and the lab shows it."""
        while self.wake.wait():
            self.wake.clear()
            try:
                self._work(None, lambda iteration: None)
            except Exception as error:  # the person is told, and can start it again
                log.exception("The work stopped")
                known = isinstance(error, EnvlabError)
                self.error = str(error) if known else f"{type(error).__name__}: {error}"
                self.cancel()
            if self.pace is Pace.REVIEW and not self.wake.is_set():
                self.pace = Pace.PAUSED

    def finish(self, approver: Approver | None, report: Callable[[Iteration], None]) -> None:
        """Work until nothing is left that needs no person. An attached lab may pause it."""
        while True:
            self.wake.clear()
            self._work(approver, report)
            if self.is_out_of_time:
                return
            if self.scoring is not None:
                continue
            if not (store.iterations.ready(self.session.db) or self._evaluation_due()):
                return
            if self.pace is not Pace.RUN:
                self.wake.wait()

    def play_score(self) -> None:
        """Play the score that was asked for, if there is one, in this thread."""
        self.job()  # first, so that no cancel can miss it
        if (asked := self.scoring) is None:
            return
        if asked.under_stress:
            request = stressing.StressRequest(asked.held_out)
            stressing.stress_policy(self.session, self.evaluation, request)
        else:
            self.session.score(self.evaluation, asked.held_out)
        if self.scoring is asked:
            self.scoring = None

    def seconds_a_task(self) -> float | None:
        """Return the mean time that it has taken to rig a task, once one is done."""
        spent = self._spent + (time.monotonic() - self._since if self._since else 0)
        return spent / len(self._finished) if self._finished else None

    def _work(self, approver: Approver | None, report: Callable[[Iteration], None]) -> None:
        def note(iteration: Iteration) -> None:
            if not iteration.phase.automatic:
                self._finished.add(iteration.id)
            if iteration.id in self._judged and iteration.phase is Phase.VALIDATE:
                self._asked.add(iteration.id)
            else:
                self._judged.discard(iteration.id)
            if self.pace is Pace.REVIEW and self._has_whole_card(iteration):
                self.pace = Pace.PAUSED
            report(iteration)

        try:
            if self.pace is not Pace.PAUSED or self._asked:  # a decision alone needs no model
                self.session.resume_for_review()
            self.play_score()
            if self.pace is not Pace.PAUSED or self._asked:
                self.session.study(self.evaluation)
            self._rig(approver, note)
            self.job()  # first, so that no cancel can miss it
            if (rounds := self.rounds) and self.pace is not Pace.PAUSED and self._evaluation_due():
                now = store.iterations.current_round(self.session.db)
                self.evaluation.part = f"Round {now} of {rounds}: " if rounds > 1 else ""
                if learning.finish_round(self.session, self.evaluation, rounds):
                    self.wake.set()
                elif self.rounds == rounds:
                    self.rounds = None
        except Cancelled:
            if not self.evaluation.cancelled.is_set():  # the session was closed
                raise
        finally:
            self.evaluation.progress = ""

    def _rig(self, approver: Approver | None, report: Callable[[Iteration], None]) -> None:
        self._since = time.monotonic()
        self.evaluation.progress = ""
        try:
            self.session.jobs.run(approver, self._wanted, report)
        finally:
            self._spent = self._spent + time.monotonic() - self._since
            self._since = 0.0

    def _has_whole_card(self, iteration: Iteration) -> bool:
        """A card of many tasks is whole only when all of them have been played."""
        if iteration.phase is not Phase.REVIEW:
            return False
        candidates = store.candidates.of_iteration(self.session.db, iteration.id)
        return any(candidate.waiting and not candidate.card for candidate in candidates)

    def _evaluation_due(self) -> bool:
        return bool(self.rounds) and not store.iterations.unfinished(self.session.db)

    def _wanted(self, iteration: int) -> bool:
        if self.scoring is not None:
            return False
        asked = iteration in self._asked
        self._asked.discard(iteration)
        return asked or self.pace is not Pace.PAUSED
