"""The stopping rule: two of Wald's sequential tests, against too hard and against too easy."""

from collections import Counter
from dataclasses import dataclass
from math import log

from envlab.store import Verdict

ACCEPT = log(30)  # the target must explain the rollouts 30 times better than either miss
REJECT = 1.9  # a miss must explain them e^1.9 times better than the target


@dataclass(frozen=True)
class StoppingRule:
    hard: float | None  # a rate of hits that is clearly too low, if one can be
    target: float
    easy: float | None
    most: int  # rollouts
    lenient: Verdict | None = None  # a miss that one rollout the other way is enough to rule out

    @staticmethod
    def band(low: float, high: float, most: int) -> "StoppingRule":
        """Return a rule that tests the band's middle against the middle of either side."""
        easy = (1 + high) / 2 if high < 1 else None
        return StoppingRule(low / 2 or None, (low + high) / 2, easy, most)

    def judge(self, hits: int, n: int) -> Verdict | None:
        """Return the verdict, or None while more rollouts are needed."""
        misses = {Verdict.TOO_HARD: self.hard, Verdict.TOO_EASY: self.easy}
        odds = {
            verdict: hits * log(self.target / rate)
            + (n - hits) * log((1 - self.target) / (1 - rate))
            for verdict, rate in misses.items()
            if rate is not None
        }
        closest = min(odds, key=odds.__getitem__)
        ruled_out = {miss: evidence >= ACCEPT for miss, evidence in odds.items()}
        if self.lenient:
            ruled_out[self.lenient] = hits < n if self.lenient is Verdict.TOO_EASY else hits > 0
        if all(ruled_out.values()):
            return Verdict.ACCEPT
        if odds[closest] <= -REJECT:
            return closest
        return Verdict.UNDECIDED if n >= self.most else None

    def needed(self, hits: int, n: int) -> int:
        """Return the rollouts that must be played whatever they show, and so can run together."""
        more = 0
        while not any(self.judge(hits + extra, n + more) for extra in range(more + 1)):
            more += 1
        return more

    def odds(self, rate: float) -> tuple[float, float]:
        """Return the exact chance of acceptance, and the mean rollouts, at a true rate."""
        open_paths, accepted, spent, n = {0: 1.0}, 0.0, 0.0, 0
        while open_paths:
            n += 1
            reached: dict[int, float] = Counter()  # type: ignore[assignment]
            for hits, chance in open_paths.items():
                reached[hits + 1] += chance * rate
                reached[hits] += chance * (1 - rate)
            verdicts = {hits: self.judge(hits, n) for hits in reached}
            accepted += sum(p for hits, p in reached.items() if verdicts[hits] is Verdict.ACCEPT)
            spent += n * sum(p for hits, p in reached.items() if verdicts[hits])
            open_paths = {hits: p for hits, p in reached.items() if not verdicts[hits]}
        return accepted, spent
