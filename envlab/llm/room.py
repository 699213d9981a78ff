"""Admits rollouts to a shared cache while it has room, and has one wait when it has not.

Without that, rollouts that do not fit together would push each other out at every step.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from envlab.core.cancellation import POLL, raise_if_cancelled
from envlab.core.errors import Cancelled

Tokens = NDArray[np.int32]
FIRST_GROWTH = 512  # tokens that a rollout is expected to gain, until some have ended
# Seconds without a request, after which the rollouts that are away lose their room. One of them
# may be waiting for a rollout that waits here.
PATIENCE = 30.0


class Seat:
    """One rollout's claim on a cache. It waits inside `away()`, so that others can go on."""

    def __init__(self, away: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        self.away = away
        self.room: Room | None = None
        self.tokens: Tokens = np.empty(0, np.int32)  # its latest prompt, with the reply
        self.settled = 0  # of them, which its next prompt repeats
        self.reserved = 0  # tokens, for a reply that is being written
        self.first_length = 0

    @property
    def growth(self) -> int:
        return max(0, len(self.tokens) - self.first_length)

    def close(self) -> None:
        if self.room:
            self.room.leave(self)


class Room:
    """The longest rollout can always grow to a whole context, so one of them can always end."""

    def __init__(self, cells: int, context: int) -> None:
        self._cells = cells
        self._context = context
        self._seats: list[Seat] = []
        self._growths = deque([FIRST_GROWTH], maxlen=32)  # of the rollouts that ended last
        self._requests = 0  # in flight
        self._last_request = time.monotonic()
        self._is_open = True
        self._changed = threading.Condition()
        self.most_seated = 0

    @contextmanager
    def taken(self, seat: Seat, tokens: Sequence[int], settled: int, reply: int) -> Iterator[None]:
        """Wait until a prompt and a reply fit. The block appends that reply to `tokens`."""
        prompt = np.array(tokens, np.int32)
        try:
            if not self._enter(seat, prompt, reply):
                with seat.away():
                    self._wait(seat, prompt, reply)
            yield
        finally:
            with self._changed:
                if seat.reserved:
                    seat.tokens = np.array(tokens, np.int32)
                    seat.settled = settled
                    seat.reserved = 0
                    self._requests -= 1
                    self._last_request = time.monotonic()
                    if not self._requests:
                        self._changed.notify_all()

    def needed(self) -> list[Tokens]:
        """Return the tokens that the seated rollouts will go on from."""
        with self._changed:
            whole = [seat.tokens for seat in self._seats]
            return whole + [seat.tokens[: seat.settled] for seat in self._seats]

    def leave(self, seat: Seat) -> None:
        with self._changed:
            if seat in self._seats:
                self._seats.remove(seat)
                self._growths.append(seat.growth)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_open = False

    def _wait(self, seat: Seat, prompt: Tokens, reply: int) -> None:
        with self._changed:
            while not self._enter(seat, prompt, reply):
                self._await_change()

    def _await_change(self) -> None:
        while not self._changed.wait(POLL):
            raise_if_cancelled()
            if not self._is_open:
                raise Cancelled
            if not self._requests and time.monotonic() - self._last_request > PATIENCE:
                self._seats.clear()
                return

    def _enter(self, seat: Seat, prompt: Tokens, reply: int) -> bool:
        with self._changed:
            if not self._has_room(seat, prompt, reply):
                return False
            if seat not in self._seats:
                self._seats.append(seat)
                self.most_seated = max(self.most_seated, len(self._seats))
            seat.room = self
            seat.first_length = seat.first_length or len(prompt)
            seat.tokens = prompt
            seat.reserved = max(1, reply)
            self._requests += 1
            return True

    def _has_room(self, seat: Seat, prompt: Tokens, reply: int) -> bool:
        others = [own for own in self._seats if own is not seat]
        is_seated = len(others) < len(self._seats)
        if not others or (is_seated and all(len(own.tokens) <= len(seat.tokens) for own in others)):
            return True
        held = [prompt, *(own.tokens for own in others)]
        ahead = self._context - max(map(len, held))
        if not is_seated:  # a newcomer must leave the others room to end, too
            expected = fmean(self._growths)
            ahead = max(ahead, int(sum(max(0, expected - own.growth) for own in [seat, *others])))
        free = self._cells - ahead - reply - sum(own.reserved for own in others)
        return sum(map(len, held)) <= free or distinct(held) <= free


def distinct(sequences: list[Tokens]) -> int:
    """Return the tokens in the tree of their prefixes."""
    ordered = sorted(sequences, key=lambda tokens: tokens.tobytes())
    repeated = sum(common_length(before, after) for before, after in pairwise(ordered))
    return sum(map(len, sequences)) - repeated


def common_length(first: Tokens, second: Tokens) -> int:
    """Return the length of the prefix that two sequences share."""
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length
