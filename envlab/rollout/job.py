"""One piece of work in progress: its own cancellation, and what it shows while it runs."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable

from cachetools import LRUCache

from envlab.core.errors import Cancelled
from envlab.core.remaining import Stopwatch, remaining
from envlab.harness.game import Episode, Outcome
from envlab.store import Phase, Record

log = logging.getLogger(__name__)
SHOWN = 8  # rollouts


class RolloutView(Record):
    steps: int
    outcome: Outcome | None  # None while it is played
    action: str
    shown: str


class JobView(Record):
    phase: Phase | None
    rollouts: list[RolloutView]
    written: list[str]  # by the designer


class Job:
    """A phase of an iteration, or else learning and scoring. Its reports raise `Cancelled`."""

    def __init__(
        self, phase: Phase | None = None, listener: Callable[[str], None] | None = None
    ) -> None:
        self.phase = phase
        self.listener = listener
        self.cancelled = threading.Event()
        self.progress = self._draft = ""
        self.part = ""  # of longer work, said before each report
        self._episodes: LRUCache[int, Episode] = LRUCache(SHOWN)
        self._written: deque[str] = deque(maxlen=12)
        self._watches: dict[str, Stopwatch] = defaultdict(Stopwatch)
        self._lock = threading.Lock()

    def say(self, progress: str) -> None:
        """Report how far learning or scoring has come."""
        self._check()
        progress = self.part + progress
        log.info("%s", progress)
        self.progress = progress
        if self.listener:
            self.listener(progress)

    def count(self, said: str, done: int, total: int, news: str = "") -> None:
        """Report "3 of 9" in place of the `{}` in `said`, and what is left."""
        (watch := self._watches[said]).note(done)
        left = remaining(total - done, watch.seconds_each)
        self.say(f"{said.format(f'{done} of {total}')} ({left}){news}")

    def watch(self, episode: Episode) -> None:
        """Report an episode, before each of its turns."""
        self._check()
        with self._lock:
            self._episodes[episode.seed] = episode

    def writing(self, draft: str) -> None:
        """Report the designer's reply as it grows."""
        self._check()
        self._draft = draft

    def wrote(self, reply: str) -> None:
        """Report the designer's finished reply."""
        self._written.append(reply.strip())
        self._draft = ""

    def view(self) -> JobView:
        """Return what a screen shows of the job now."""
        with self._lock:
            rollouts = [_view(episode) for episode in self._episodes.values()]
        written = [*self._written, *filter(None, [self._draft])]
        return JobView(phase=self.phase, rollouts=rollouts, written=written)

    def _check(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled


def _view(episode: Episode) -> RolloutView:
    last = episode.steps[-1] if episode.steps else None
    return RolloutView(
        steps=len(episode.steps),
        outcome=episode.outcome if episode.legs or episode.error else None,
        action=str(last.sent)[:200] if last else "",
        shown=(last or episode.start).shown.text[:200],
    )
