"""The KV cache as a tree of prefixes: sequences share the cells of the tokens that they share."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from envlab.core.errors import ModelError
from envlab.llm.native import Context, Full, Logits, Run

NEW_PROMPT = 128  # so many unknown tokens at once mean another task


class Prefixes:
    """Remembers what each of a context's sequences holds, and drops the least recently used."""

    def __init__(self, context: Context, length: int, rewindable: bool) -> None:
        self.context, self.rewindable = context, rewindable
        self.held = np.full((context.sequences, length + 1), -1, np.int32)
        self.lengths = np.zeros(context.sequences, np.int64)
        self.used = np.zeros(context.sequences, np.int64)
        self.clock = count(1)
        self.computed = 0

    def advance(self, wanted: list[Sequence[int]]) -> list[Logits | None]:
        """Compute one batch, and return the logits after each list, or None to ask again."""
        budget, width = self.context.width, len(wanted)
        while True:
            runs = self._plan(wanted[:width], budget)
            while True:
                try:
                    logits = dict(zip(runs, self.context.decode([*runs.values()]), strict=True))
                except Full:
                    self._undo(runs)
                    if not self.rewindable or not self._evict({r.sequence for r in runs.values()}):
                        break
                except ModelError:
                    for run in runs.values():
                        self._cut(run.sequence, 0)
                    raise
                else:
                    self._commit(runs)
                    return [logits.get(index) for index in range(len(wanted))]
            if len(runs) > 1:  # those in flight do not fit together, so the oldest go first
                width = len(runs) // 2
            elif self.rewindable or not self._evict({runs[0].sequence}):
                budget //= 2
            if not budget:
                raise ModelError("The model ran out of memory. Lower `context`.")

    def tidy(self, wanted: list[Sequence[int]]) -> None:
        """Free the old prompt's cells for a new one, since a CPU attends to all that are used."""
        found = [self._longest(np.array(tokens, np.int32)) for tokens in wanted]
        if all(len(w) - known > NEW_PROMPT for w, (_, known) in zip(wanted, found, strict=True)):
            for sequence in range(self.context.sequences):
                shared = max((known for source, known in found if source == sequence), default=0)
                self._cut(sequence, shared)

    def _plan(self, wanted: list[Sequence[int]], budget: int) -> dict[int, Run]:
        runs: dict[int, Run] = {}
        planned: list[NDArray[np.int32]] = []
        for index, tokens in enumerate(wanted[: self.context.sequences - 1]):
            array = np.array(tokens, np.int32)
            source, known = self._longest(array)
            ahead = array[: known + 1]
            # Its next token is in this batch already: wait a round, and share it.
            waits = any(np.array_equal(other[: known + 1], ahead) for other in planned)
            if budget == 0 or (waits and self.rewindable):
                continue
            busy = {run.sequence for run in runs.values()}
            if source in busy and not self.rewindable:
                known = 0
            sequence = self._place(source, known, busy)
            new = tokens[known : known + budget]
            runs[index] = Run(sequence, known, new, known + len(new) == len(tokens))
            planned.append(array)
            budget -= len(new)
        return runs

    def _longest(self, array: NDArray[np.int32]) -> tuple[int, int]:
        """Return the sequence that holds most of `array` but its last token, and how much."""
        differs = self.held[:, : len(array)] != array
        differs[:, -1] = True
        common = differs.argmax(axis=1)
        whole = common == self.lengths
        if not self.rewindable:  # such a state can be extended, and nothing else
            common *= whole
        best = int((2 * common + whole).argmax())
        return best, int(common[best])

    def _place(self, source: int, known: int, busy: set[int]) -> int:
        """Return a sequence that holds exactly the first `known` tokens of `source`."""
        self.used[source] = next(self.clock) if known else self.used[source]
        if source not in busy and self.lengths[source] == known:
            target = source
        else:
            spared = busy | ({source} if known else set())
            target = next(int(s) for s in self.used.argsort() if s not in spared)
            self._cut(target, 0)
            if known:
                self.context.share(source, target, known)
                self.held[target, :known], self.lengths[target] = self.held[source, :known], known
        self.used[target] = next(self.clock)
        return target

    def _commit(self, runs: dict[int, Run]) -> None:
        for run in runs.values():
            end = run.position + len(run.tokens)
            self.held[run.sequence, run.position : end], self.lengths[run.sequence] = (
                run.tokens,
                end,
            )
            self.computed += len(run.tokens)

    def _undo(self, runs: dict[int, Run]) -> None:
        for run in runs.values():
            self._cut(run.sequence, run.position if self.rewindable else 0)

    def _evict(self, spared: set[int]) -> bool:
        for sequence in map(int, self.used.argsort()):
            if self.lengths[sequence] and sequence not in spared:
                self._cut(sequence, 0)
                return True
        return False

    def _cut(self, sequence: int, keep: int) -> None:
        self.context.cut(sequence, keep)
        self.held[sequence, keep:], self.lengths[sequence] = -1, keep
        if not keep:
            self.used[sequence] = 0
