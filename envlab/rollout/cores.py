"""Shares the machine's cores between a model and the simulators that it plays."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext


class Cores:
    """Simulators get the `spare` cores. With none, they and the model work in shifts.

    llama.cpp's threads wait for each other, so one busy core stalls them all. Shifts also bring
    the requests to the model together, as one batch.
    """

    def __init__(self, total: int, spare: int) -> None:
        self.in_shifts = spare < 1
        self._free = threading.Semaphore(total if self.in_shifts else spare)
        self._changed = threading.Condition()
        self._on_duty = "model"
        self._present = Counter[str]()

    def for_model(self) -> AbstractContextManager[None]:
        """Return a context in which the model may compute."""
        return self._shift("model", "simulators") if self.in_shifts else nullcontext()

    @contextmanager
    def for_simulator(self) -> Iterator[None]:
        """Hold a core for a simulator during the block."""
        with self._shift("simulators", "model") if self.in_shifts else nullcontext(), self._free:
            yield

    @contextmanager
    def away_from_model(self) -> Iterator[None]:
        """Leave `for_model` during a wait, so that the simulators get their shift."""
        if not self.in_shifts:
            yield
            return
        self._leave("model", "simulators")
        try:
            yield
        finally:
            self._join("model", "simulators")

    @contextmanager
    def _shift(self, side: str, other: str) -> Iterator[None]:
        self._join(side, other)
        try:
            yield
        finally:
            self._leave(side, other)

    def _join(self, side: str, other: str) -> None:
        with self._changed:
            self._present[side] += 1
            if not self._present[other]:
                self._on_duty = side
            self._changed.wait_for(lambda: self._on_duty == side)

    def _leave(self, side: str, other: str) -> None:
        with self._changed:
            self._present[side] -= 1
            if not self._present[side]:
                self._on_duty = other
                self._changed.notify_all()
