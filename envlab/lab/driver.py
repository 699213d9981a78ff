"""Runs a session's rigger, and what follows it, at the pace that a person sets."""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from envlab.core.errors import Cancelled, EnvlabError
from envlab.lab.session import Approver, Session
from envlab.store import Row

Mode = Literal["paused", "review", "run"]  # `review` runs until a new candidate waits
WINDOW = 10  # seconds over which tokens a second are measured


class Driver:
    def __init__(self, session: Session, mode: Mode = "paused") -> None:
        self.session, self.mode = session, mode
        self.unattended = mode == "run"
        self.error: str | None = None
        # Follows once every task is rigged and reviewed. True if it has made more to rig.
        self.then: Callable[[], bool] | None = None
        self._asked: set[int] = set()  # iterations that get one phase even while paused
        self._wake = threading.Event()
        self._tokens: deque[tuple[float, int]] = deque()
        self._spent, self._since, self._finished = 0.0, 0.0, set[int]()

    def pace(self, mode: Mode) -> None:
        self.mode = mode
        self._wake.set()

    def evolve(self, rounds: int) -> None:
        """Rig, learn and score, until round `rounds` is scored."""
        study = self.session.study
        study.prepare(rounds)
        self.then, self.error = partial(study.advance, rounds), None
        self.pace("run")

    def leave(self) -> None:
        """An attached lab has gone, and must not leave a night's run paused."""
        if self.unattended:
            self.pace("run")

    def step(self, iteration: int) -> None:
        self._asked.add(iteration)
        self._wake.set()

    def cancel(self) -> None:
        self.mode = "paused"
        self._asked.clear()
        self.session.workshop.live.cancel()

    def retry(self) -> None:
        self.error = None
        self.session.retry()
        self._wake.set()

    def serve(self) -> None:
        """For the lab: work when told to, for ever. An error pauses it and is shown."""
        while self._wake.wait():
            self._wake.clear()
            try:
                self._work(None, lambda iteration: None)
            except Exception as error:  # the person is told, and can start it again
                known = isinstance(error, EnvlabError)
                self.error = str(error) if known else f"{type(error).__name__}: {error}"
                self.cancel()
            if self.mode == "review" and not self._wake.is_set():
                self.mode = "paused"

    def finish(self, approver: Approver | None, report: Callable[[Row], None]) -> None:
        """For a run with no screen: work until nothing is left. An attached lab may pause it."""
        while True:
            self._wake.clear()
            self._work(approver, report)
            if not (self.session.ready() or (self.then and not self.session.unsettled())):
                return
            if self.mode != "run":
                self._wake.wait()

    def wake(self) -> None:
        self._wake.set()

    def status(self) -> dict[str, Any]:
        session, workshop = self.session, self.session.workshop
        loaded = list(workshop.models.loaded.values()) if "models" in vars(workshop) else []
        return {
            "mode": self.mode,
            "error": self.error,
            "studying": self.then is not None,
            "busy": list(session.busy.items()),
            "version": session.db.version,
            "model": " + ".join(
                dict.fromkeys(r.model.rpartition("/")[2] for r in workshop.roles.values())
            ),
            "device": " + ".join(dict.fromkeys(model.device for model in loaded)),
            "speed": self._speed(sum(model.tokens for model in loaded)),
            "seconds_a_task": self._seconds_a_task(),
            **workshop.live.snapshot(),
        }

    def _work(self, approver: Approver | None, report: Callable[[Row], None]) -> None:
        def note(iteration: Row) -> None:
            if iteration["phase"] in ("review", "done"):
                self._finished.add(iteration["id"])
            if self.mode == "review" and iteration["phase"] == "review":
                self.mode = "paused"
            report(iteration)

        self._since = time.monotonic()
        try:
            self.session.run(approver, wanted=self._wanted, report=note)
            if (then := self.then) and self.mode != "paused" and not self.session.unsettled():
                if then():
                    self._wake.set()
                elif self.then is then:
                    self.then = None
        except Cancelled:
            if self.mode != "paused":  # only the task in hand was skipped
                self._wake.set()
        finally:
            self.session.workshop.live.doing = ""
            self._spent, self._since = self._spent + time.monotonic() - self._since, 0.0

    def _wanted(self, iteration: int) -> bool:
        asked = iteration in self._asked
        self._asked.discard(iteration)
        return asked or self.mode != "paused"

    def _seconds_a_task(self) -> float | None:
        spent = self._spent + (time.monotonic() - self._since if self._since else 0)
        return spent / len(self._finished) if self._finished else None

    def _speed(self, tokens: int) -> float:
        self._tokens.append((now := time.monotonic(), tokens))
        while now - self._tokens[0][0] > WINDOW:
            self._tokens.popleft()
        then, before = self._tokens[0]
        return max(0, tokens - before) / (now - then) if now > then else 0.0
