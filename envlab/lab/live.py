"""What is happening right now, for screens to show, and the switch that cancels it."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache

from envlab.core.errors import Cancelled
from envlab.harness.game import Episode

SHOWN = 8  # rollouts


class Live:
    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.episodes: LRUCache[int, Episode] = LRUCache(SHOWN)
        self._lock = threading.Lock()
        self.written: deque[str] = deque(maxlen=12)
        self.draft = self.doing = ""
        self.listener: Callable[[str], None] = lambda text: None

    def say(self, text: str) -> None:
        """How the work after rigging stands."""
        self._guard()
        self.doing = text
        self.listener(text)

    def watch(self, episode: Episode) -> None:
        self._guard()
        with self._lock:
            self.episodes[episode.seed] = episode

    def writing(self, text: str) -> None:
        self._guard()
        self.draft = text

    def wrote(self, text: str) -> None:
        self.written.append(text.strip())
        self.draft = ""

    def cancel(self) -> None:
        self.cancelled.set()

    def begin_phase(self) -> None:
        self.episodes, self.draft = LRUCache(SHOWN), ""
        self.written.clear()

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            rollouts = [_rollout(episode) for episode in self.episodes.values()]
        written = [*self.written, *filter(None, [self.draft])]
        return {"rollouts": rollouts, "designer": written, "doing": self.doing}

    def _guard(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled


def _rollout(episode: Episode) -> dict[str, Any]:
    last = episode.steps[-1] if episode.steps else None
    return {
        "steps": len(episode.steps),
        "outcome": episode.outcome if episode.legs or episode.error else None,
        "action": str(last.sent)[:200] if last else "",
        "shown": (last or episode.start).shown.text[:200],
    }
