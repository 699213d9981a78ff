"""The stopping rule: two of Wald's sequential tests, against too hard and against too easy."""

from collections import defaultdict
from dataclasses import dataclass
from math import log

from envlab.store import Verdict

ACCEPT = log(30)  # the target must explain the rollouts 30 times better than either miss
REJECT = 1.9  # a miss must explain them e^1.9 times better than the target


@dataclass(frozen=True)
class StoppingRule:
    hard: float | None  # a rate of hits that is clearly too low, if one can be
    target: float
    easy: float | None  # one that is clearly too high
    most: int  # rollouts
    lenient: Verdict | None = None  # a miss that one rollout the other way is enough to rule out

    @staticmethod
    def band(low: float, high: float, most: int) -> "StoppingRule":
        """Return a rule that tests the band's middle against the middle of either side."""
        return StoppingRule(
            hard=low / 2 if low > 0 else None,
            target=(low + high) / 2,
            easy=(1 + high) / 2 if high < 1 else None,
            most=most,
        )

    @property
    def power(self) -> float:
        """The chance of acceptance for a stack whose true rate is the target."""
        return self.odds(self.target)[0]

    def judge(self, hits: int, n: int) -> Verdict | None:
        """Return the verdict, or None while more rollouts are needed."""
        evidence = {}  # against each miss: the log of how much better the target explains the hits
        for miss, rate in ((Verdict.TOO_HARD, self.hard), (Verdict.TOO_EASY, self.easy)):
            if rate is not None:
                of_hits = hits * log(self.target / rate)
                evidence[miss] = of_hits + (n - hits) * log((1 - self.target) / (1 - rate))
        ruled_out = {miss: against >= ACCEPT for miss, against in evidence.items()}
        if self.lenient is Verdict.TOO_EASY:
            ruled_out[Verdict.TOO_EASY] = hits < n
        if self.lenient is Verdict.TOO_HARD:
            ruled_out[Verdict.TOO_HARD] = hits > 0
        if all(ruled_out.values()):
            return Verdict.ACCEPT
        likeliest = min(evidence, key=lambda miss: evidence[miss])
        if evidence[likeliest] <= -REJECT:
            return likeliest
        return Verdict.UNDECIDED if n >= self.most else None

    def needed(self, hits: int, n: int) -> int:
        """Return the rollouts that must be played whatever they show, and so can run together."""
        more = 0
        while not any(self.judge(hits + extra, n + more) for extra in range(more + 1)):
            more += 1
        return more

    def odds(self, rate: float) -> tuple[float, float]:
        """Return the exact chance of acceptance, and the mean rollouts, at a true rate."""
        undecided = {0: 1.0}  # the chance of each number of hits
        accepted = 0.0
        rollouts = 0.0
        n = 0
        while undecided:
            n += 1
            reached: dict[int, float] = defaultdict(float)
            for hits, chance in undecided.items():
                reached[hits + 1] += chance * rate
                reached[hits] += chance * (1 - rate)
            undecided = {}
            for hits, chance in reached.items():
                verdict = self.judge(hits, n)
                if verdict is None:
                    undecided[hits] = chance
                    continue
                rollouts += n * chance
                if verdict is Verdict.ACCEPT:
                    accepted += chance
        return accepted, rollouts
