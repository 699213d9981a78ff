"""Where each Stage has led, for benchmarks that restore a state faster than they replay it."""

import copy
import threading
from collections.abc import Callable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

Snapshot = TypeVar("Snapshot")


class Snapshots(Generic[Snapshot]):
    def __init__(self) -> None:
        self._known: LRUCache[str, Snapshot] = LRUCache(64)
        self._lock = threading.Lock()
        self._taking: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def get(self, key: str, take: Callable[[], Snapshot]) -> Snapshot:
        """Return the snapshot with this key. Of rollouts that arrive together, one takes it."""
        with self._lock:
            taking = self._taking.setdefault(key, threading.Lock())
        with taking:
            with self._lock:
                snapshot = self._known.get(key)
            if snapshot is None:
                snapshot = copy.deepcopy(take())
                with self._lock:
                    self._known[key] = snapshot
        return snapshot
