"""Draws a token from a row of logits. A long row is seldom exponentiated or sorted whole."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from envlab.llm.native import Logits
from envlab.llm.truncation import NEGLIGIBLE, Truncation

Tokens = NDArray[np.intp]
Odds = NDArray[np.float32]  # probabilities over that of the best token
FEW = 256  # so many logits are cheapest to weigh one by one
UNLIKELY = 3e-4  # of the best token's weight. Tokens below it are weighed only when proposed
PROPOSALS = 96  # drawn at once. Of 150,000 tokens, at least one proposal in 46 is accepted
ATTEMPTS = 4  # to draw a token that top-p and min-p keep


class TokenMask:
    """The tokens that may come next. `among` lists them, if they are few."""

    def __init__(self, allowed: NDArray[np.bool_]) -> None:
        self.allowed = allowed
        count = np.count_nonzero(allowed)
        self._mostly = count > len(allowed) / 2
        self._listed = np.flatnonzero(~allowed if self._mostly else allowed)  # the smaller part
        self.among = tuple(np.flatnonzero(allowed).tolist()) if count <= FEW else None

    @contextmanager
    def over(self, row: Logits) -> Iterator[tuple[Logits, Tokens | None]]:
        """Yield the logits to draw from, and their tokens, or None if they are the whole row.

        A copy of the row would cost more than the draw, so it is changed and then restored.
        """
        listed = row[self._listed]
        if not self._mostly:
            yield listed, self._listed
            return
        row[self._listed] = -np.inf
        try:
            yield row, None
        finally:
            row[self._listed] = listed


@dataclass(frozen=True)
class Weighed:
    """A drawn index, and what training needs to know of the draw."""

    index: int
    possible: NDArray[np.bool_]
    log_probability: float


@dataclass(frozen=True)
class Sampling:
    """Both methods draw from the same distribution, at a temperature above 0."""

    temperature: float
    truncation: Truncation
    rng: np.random.Generator

    def weigh(self, logits: Logits) -> Weighed:
        """Draw by computing every token's probability."""
        weights = self._weights(logits, best := logits.max())
        kept = self.truncation.kept(weights)
        sums = (weights if kept is None else weights * kept).cumsum(dtype=np.float64)
        index = int(sums.searchsorted(self.rng.random() * sums[-1], side="right"))
        chance = float((logits[index] - best) / self.temperature - np.log(sums[-1]))
        return Weighed(index, np.isfinite(logits) if kept is None else kept, chance)

    def draw(self, logits: Logits) -> int:
        """Draw an index. Of many logits, only the likely ones are weighed."""
        if len(logits) <= FEW:
            return self.weigh(logits).index
        best = logits.max()
        likely = np.flatnonzero(logits > self._logit(UNLIKELY, best))
        if top_k := self.truncation.top_k:
            if len(likely) < top_k:
                likely = np.flatnonzero(logits > self._logit(NEGLIGIBLE, best))
            if len(likely) > top_k:
                likely = likely[logits[likely] >= np.partition(logits[likely], -top_k)[-top_k]]
            return int(likely[self.weigh(logits[likely]).index])
        weights = self._weights(logits[likely], best)
        sums = weights.cumsum(dtype=np.float64)
        for _ in range(ATTEMPTS):
            if (index := self._unlikely(logits, best, sums[-1])) is None:
                index = int(likely[sums.searchsorted(self.rng.random() * sums[-1], side="right")])
            if self._is_kept(logits, best, weights, self._weights(logits[index], best)):
                return index
        return self.weigh(logits).index

    def _unlikely(self, logits: Logits, best: Logits, likely_weight: float) -> int | None:
        """Draw an unlikely index, or None for a likely one, by rejection.

        Each index is proposed as if it weighed `UNLIKELY`, and accepted by its true share of that.
        """
        while True:
            spots = self.rng.random(PROPOSALS) * (len(logits) + likely_weight / UNLIKELY)
            indices = spots.astype(np.intp)
            proposed = logits.take(indices, mode="clip")
            likely = indices >= len(logits)
            lucky = (spots - indices) * UNLIKELY < self._weights(proposed, best)
            accepted = likely | (lucky & (proposed <= self._logit(UNLIKELY, best)))
            if accepted[first := accepted.argmax()]:
                return None if likely[first] else int(indices[first])

    def _is_kept(self, logits: Logits, best: Logits, likely: Odds, weight: Odds) -> bool:
        """Return whether min-p and top-p keep a weight. The `likely` ones mostly show it."""

        def in_top_p(weights: Odds) -> bool:
            return bool(weights.compress(weights > weight).sum() < top_p * weights.sum())

        top_p = self.truncation.top_p or 1
        if weight < (self.truncation.min_p or 0):
            return False
        return top_p == 1 or in_top_p(likely) or in_top_p(self._weights(logits, best))

    def _logit(self, weight: float, best: Logits) -> Logits:
        return best + np.float32(self.temperature * math.log(weight))

    def _weights(self, logits: Logits, best: Logits) -> Odds:
        return np.exp((logits - best) / self.temperature)
