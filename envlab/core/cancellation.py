"""Lets a long wait deep inside a benchmark end as soon as the work that it serves is cancelled."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from envlab.core.errors import Cancelled

POLL = 0.1  # seconds that a wait may last before it looks again

_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancelling", default=())


@contextmanager
def cancelled_by(*events: threading.Event) -> Iterator[None]:
    """During the block, this thread's waits raise `Cancelled` once one of the events is set."""
    token = _events.set((*_events.get(), *events))
    try:
        yield
    finally:
        _events.reset(token)


def raise_if_cancelled() -> None:
    """Raise `Cancelled` if this thread's work has been cancelled."""
    if any(event.is_set() for event in _events.get()):
        raise Cancelled
