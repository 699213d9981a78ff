"""A log-linear model of which option a win takes. A feature has a weight for each goal word."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SLOTS = 2**20  # weights, to which the pairs of a word and a feature are hashed
RATE = 0.05
GENERAL = 0.5  # the part of a feature's weight that all tasks share, against that of their words

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Options:
    """The options of one choice, as hashed features."""

    prior: Floats  # each option's score before any win
    cues: Integers  # the goal's words, after one that all goals have
    features: Integers  # all that any option has
    owners: Integers  # with `owned`, the pairs of an option and one of its features
    owned: Integers

    @classmethod
    def of(
        cls, features: Sequence[Iterable[str]], prior: Sequence[float], cues: Sequence[str]
    ) -> "Options":
        numbers: dict[str, int] = {}
        owners = []
        owned = []
        for option, own in enumerate(features):
            for feature in dict.fromkeys(own):
                owners.append(option)
                owned.append(numbers.setdefault(feature, len(numbers)))
        return cls(
            prior=np.array(prior),
            cues=_hashed(f"cue {cue}" for cue in ["", *cues]),
            features=_hashed(numbers),
            owners=np.array(owners),
            owned=np.array(owned),
        )

    @property
    def slots(self) -> Integers:
        """The weight's number for each cue and feature."""
        return (self.cues[:, None] ^ self.features[None, :]) % SLOTS

    @property
    def strengths(self) -> Floats:
        """How much each cue counts. A long goal then learns as fast as a short one."""
        words = len(self.cues) - 1
        return np.array([GENERAL] + [max(1, words) ** -0.5] * words)


@dataclass(frozen=True)
class Taken:
    """A choice that was made in a win."""

    options: Options
    option: int


class Preferences:
    def __init__(self) -> None:
        self._weights = np.zeros(SLOTS)

    def chances(self, options: Options) -> Floats:
        """Return each option's chance to be the one that a win takes."""
        weights = options.strengths @ self._weights[options.slots]
        scores = options.prior + np.bincount(options.owners, weights[options.owned])
        return softmax(scores)

    def learn(self, taken: Taken) -> None:
        """Take one step of gradient descent on a choice."""
        options = taken.options
        error = -self.chances(options)
        error[taken.option] += 1
        gradient = np.bincount(options.owned, error[options.owners])
        self._weights[options.slots] += RATE * np.outer(options.strengths, gradient)


def softmax(scores: Floats) -> Floats:
    """Return scores as chances."""
    odds = np.exp(scores - scores.max())
    chances: Floats = odds / odds.sum()
    return chances


def _hashed(texts: Iterable[str]) -> Integers:
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], dtype=np.int64)
