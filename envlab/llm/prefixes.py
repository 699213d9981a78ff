"""The KV cache as a tree of prefixes: sequences share the cells of the tokens that they share.

A recurrent state cannot be wound back, and a sliding window gives its old cells away. For such
models some sequences are checkpoints: they are never extended, only copied.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count

import numpy as np
from numpy.typing import NDArray

from envlab.core.errors import ModelError
from envlab.llm.native import Context, Full, Logits, Run
from envlab.llm.room import Tokens, common_length

LEAST_SHARED = 16  # tokens that a checkpoint at a fork must save


class Kept(IntEnum):
    """Why a sequence is a checkpoint."""

    NO = 0
    TURN = 1  # the episode's next turn goes on from it
    FORK = 2  # several episodes do


@dataclass(frozen=True)
class Wanted:
    """The logits after `tokens`. The next turn will repeat the first `settled` of them."""

    tokens: Sequence[int]
    settled: int = 0
    begins: bool = False  # whether it is an episode's first turn


class Prefixes:
    """Remembers what each of a context's sequences holds, and drops the least recently used.

    `needed` gives the tokens that rollouts will go on from. Their sequences are dropped last.
    """

    def __init__(
        self, context: Context, length: int, needed: Callable[[], list[Tokens]] = list
    ) -> None:
        self.context = context
        self._needed = needed
        self._is_refreshed = False  # in this batch
        self.held = np.full((context.sequences, length + 1), -1, np.int32)
        self.lengths = np.zeros(context.sequences, np.int64)
        self.used = np.zeros(context.sequences, np.int64)
        self.kept = np.zeros(context.sequences, np.int64)
        self.settled = np.zeros(context.sequences, np.int64)  # of its latest turn
        self.last = np.full(context.sequences, -1, np.int32)  # the token that each computed last
        self.clock = count(1)
        self.computed = 0

    def advance(self, wanted: list[Wanted]) -> list[Logits | None]:
        """Compute one batch, and return the logits after each list, or None to ask again."""
        budget = self.context.width
        width = len(wanted)
        self._is_refreshed = False
        evictions = self.context.sequences  # a new plan can make again the copy that was evicted
        while budget:
            runs, kept = self._plan(wanted[:width], budget)
            try:
                logits = dict(zip(runs, self.context.decode([*runs.values()]), strict=True))
            except Full:
                for run in runs.values():
                    self._cut(run.sequence, run.position)
                if evictions and self._evict({run.sequence for run in runs.values()}):
                    evictions -= 1
                    continue
                evictions = self.context.sequences
                # Those in flight do not fit together, so the oldest go first.
                width, budget = (len(runs) // 2, budget) if len(runs) > 1 else (1, budget // 2)
            except ModelError:
                for run in runs.values():
                    self._cut(run.sequence, 0)
                raise
            else:
                for index, run in runs.items():
                    self._commit(run, kept[index])
                return [logits.get(index) for index in range(len(wanted))]
        raise ModelError("The model ran out of memory. Lower `context`.")

    def _plan(self, wanted: list[Wanted], budget: int) -> tuple[dict[int, Run], dict[int, Kept]]:
        runs: dict[int, Run] = {}
        kept: dict[int, Kept] = {}
        busy: set[int] = set()
        arrays = [
            np.array(prompt.tokens, np.int32) for prompt in wanted[: self.context.sequences - 1]
        ]
        for index, (prompt, array) in enumerate(zip(wanted, arrays, strict=False)):
            if budget and (own := self._lacking_one(array, busy)) is not None:
                runs[index] = Run(own, len(array) - 1, prompt.tokens[-1:], True)
                kept[index] = Kept.NO
                self.used[own] = next(self.clock)
                self.settled[own] = prompt.settled
                busy.add(own)
                budget -= 1
                continue
            source, known = self._longest(common := self._common(array))
            ahead = array[: known + 1]
            # Its next token is in this batch already: wait a round, and share it.
            waits = any(np.array_equal(arrays[other][: known + 1], ahead) for other in runs)
            if budget == 0 or (waits and self._gains_by_waiting(prompt, known)):
                continue
            stops = self._checkpoints(prompt, array, known, common, arrays)
            end = min(known + budget, len(array), *stops)
            self._drop_old_reply(prompt, common, source, busy)
            self.settled[sequence := self._place(source, known, busy)] = prompt.settled
            runs[index] = Run(sequence, known, prompt.tokens[known:end], end == len(array))
            kept[index] = stops.get(end, Kept.NO)
            self._touch(common, known)
            busy.add(sequence)
            budget -= end - known
        return runs, kept

    def _lacking_one(self, array: Tokens, busy: set[int]) -> int | None:
        """Return a sequence that needs only the last token, as most do. This spares a search."""
        known = len(array) - 1
        for s in np.flatnonzero(self.last == array[known - 1]).tolist():
            fits = self.lengths[s] == known > 0 and not self.kept[s] and s not in busy
            if fits and self.held[s, :known].tobytes() == array[:known].tobytes():
                return int(s)
        return None

    def _common(self, array: Tokens) -> NDArray[np.intp]:
        """Return how much of `array`, but its last token, each sequence holds."""
        differs = self.held[:, : len(array)] != array
        differs[:, -1] = True
        return np.asarray(differs.argmax(axis=1))

    def _longest(self, common: NDArray[np.intp]) -> tuple[int, int]:
        """Return the sequence that can give the most tokens, and how many."""
        whole = common == self.lengths
        extensible = whole & (self.kept == Kept.NO)
        for source in map(int, np.argsort(-(2 * common + extensible), kind="stable")):
            known = int(common[source])
            if not known or whole[source] or self.context.can_resume(source, known):
                return source, known
        return 0, 0

    def _gains_by_waiting(self, prompt: Wanted, known: int) -> bool:
        """A recurrent state can be shared only at a checkpoint, and a reply has none."""
        return not self.context.recurrent or known < (prompt.settled or len(prompt.tokens) - 1)

    def _drop_old_reply(
        self, prompt: Wanted, common: NDArray[np.intp], source: int, busy: set[int]
    ) -> None:
        """Free what only the last turn's reply needed, since a chat rewrites that."""
        old = (self.settled > 0) & (self.settled <= common) & (common == common.max())
        for s in map(int, np.flatnonzero(old & (common < self.lengths) & (self.kept == Kept.NO))):
            if s not in busy and self.settled[s] < prompt.settled:
                self._cut(s, int(common[s]) if s == source else 0)
                return

    def _checkpoints(
        self,
        prompt: Wanted,
        array: Tokens,
        known: int,
        common: NDArray[np.intp],
        batch: list[Tokens],
    ) -> dict[int, Kept]:
        """Return the lengths ahead at which a sequence is worth keeping."""
        if self.context.rewindable or known + 1 == len(array):
            return {}
        forks = [
            int(common.max()),
            *(common_length(array[:-1], other[:-1]) for other in batch if other is not array),
        ]
        last = prompt.settled or len(array) - 1
        stops = {}
        if prompt.settled > known:
            stops[prompt.settled] = Kept.FORK if prompt.begins else Kept.TURN
        return stops | {n: Kept.FORK for n in forks if known + LEAST_SHARED <= n <= last}

    def _place(self, source: int, known: int, busy: set[int]) -> int:
        """Return a sequence that holds exactly the first `known` tokens of `source`."""
        self.used[source] = next(self.clock) if known else self.used[source]
        if source not in busy and self.lengths[source] == known and not self.kept[source]:
            target = source
        else:
            spared = busy | ({source} if known else set())
            target = next(s for s in self._by_need(for_cells=False) if s not in spared)
            self._cut(target, 0)
            if known:
                self.context.share(source, target, known)
                self.held[target, :known] = self.held[source, :known]
                self.lengths[target] = known
        self.used[target] = next(self.clock)
        return target

    def _touch(self, common: NDArray[np.intp], known: int) -> None:
        """Count as used the checkpoints that a sequence grew from: all forks, and the last."""
        found = np.flatnonzero((self.kept > 0) & (common == self.lengths) & (common <= known))
        for sequence in sorted(found, key=lambda s: -self.lengths[s]):
            if self.kept[sequence] == Kept.FORK or common[sequence] == common[found].max():
                self.used[sequence] = next(self.clock)

    def _commit(self, run: Run, kept: Kept) -> None:
        end = run.position + len(run.tokens)
        sequence = run.sequence
        self.held[sequence, run.position : end] = run.tokens
        self.lengths[sequence] = end
        self.kept[sequence] = kept
        self.last[sequence] = run.tokens[-1]
        self.computed += len(run.tokens)

    def _evict(self, spared: set[int]) -> bool:
        for sequence in self._by_need(for_cells=True):
            if self.lengths[sequence] and sequence not in spared:
                self._cut(sequence, 0)
                return True
        return False

    def _by_need(self, *, for_cells: bool) -> list[int]:
        """Return the sequences, first those that are least missed."""
        if not self._is_refreshed and (for_cells or self.lengths.all()):
            self._is_refreshed = True
            for tokens in self._needed():
                array = np.append(tokens[: self.held.shape[1] - 1], -2)  # no sequence holds that
                source, known = self._longest(self._common(array))
                if known:
                    self.used[source] = next(self.clock)
        return [int(sequence) for sequence in self.used.argsort()]

    def _cut(self, sequence: int, keep: int) -> None:
        if not self.context.cut(sequence, keep):
            self.context.cut(sequence, keep := 0)
        self.held[sequence, keep:] = -1
        self.lengths[sequence] = keep
        if not keep:
            self.used[sequence] = 0
            self.kept[sequence] = Kept.NO
