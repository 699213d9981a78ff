"""The test of aim: on the same seeds, does the policy win more with an antidote than a placebo?

Only pairs that differ say anything. If the advice makes no difference, each is as likely to favour
either hint, whatever the policy's rate, so a sequential sign test bounds the false acceptances.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import log

from envlab.store import Pairs, Verdict

FAVOURED = 0.9  # of the differing pairs, if the stack is aimed
ACCEPT = log(18)  # five such pairs, or eight against one
LEAD, GRACE = 0.15, 7  # it gives up once the lead is under so much a pair, beyond so many pairs
REPAIRED = 0.25  # of the placebo's losses at least, or else they mostly have another cause


@dataclass(frozen=True)
class AimRule:
    most: int  # pairs

    def judge(self, pairs: Pairs) -> Verdict | None:
        """Return the verdict, or None while more pairs are needed."""
        evidence = pairs.helped * log(2 * FAVOURED) + pairs.hurt * log(2 * (1 - FAVOURED))
        if evidence >= ACCEPT and pairs.helped >= REPAIRED * (pairs.helped + pairs.neither):
            return Verdict.ACCEPT
        if pairs.helped - pairs.hurt > LEAD * (pairs.n - GRACE):
            return Verdict.AIM_NOT_SHOWN if pairs.n >= self.most else None
        if pairs.both == pairs.n:
            return Verdict.TOO_EASY
        return Verdict.AIM_NOT_SHOWN if pairs.neither == pairs.n else Verdict.OFF_TARGET

    def odds(self, placebo: float, antidote: float, *, alike: bool = False) -> tuple[float, float]:
        """Return the exact chance of acceptance, and the mean rollouts, at these true rates.

        With `alike`, a seed is as lucky under either hint. Otherwise the two are independent.
        """
        both = min(placebo, antidote) if alike else placebo * antidote
        chances = both, antidote - both, placebo - both, 1 - placebo - antidote + both
        paths, accepted, spent = {(Pairs(), self.needed(Pairs())): 1.0}, 0.0, 0.0
        while paths:  # by the pairs so far, and the number at which they are judged next
            reached = defaultdict[tuple[Pairs, int], float](float)
            for (pairs, due), chance in paths.items():
                for after, step in zip(_next(pairs), chances, strict=True):
                    if after.n == due and (verdict := self.judge(after)):
                        accepted += chance * step * (verdict is Verdict.ACCEPT)
                        spent += chance * step * 2 * after.n
                    elif step > 0:
                        later = due if after.n < due else due + self.needed(after)
                        reached[after, later] += chance * step
            paths = reached
        return accepted, spent

    def needed(self, pairs: Pairs) -> int:
        """Return the pairs to play together: until a verdict, if all helped or none differed."""
        more = 1
        while not (
            self.judge(replace(pairs, helped=pairs.helped + more))
            or self.judge(replace(pairs, neither=pairs.neither + more))
        ):
            more += 1
        return more


def _next(pairs: Pairs) -> Iterator[Pairs]:
    for name in ("both", "helped", "hurt", "neither"):
        yield replace(pairs, **{name: getattr(pairs, name) + 1})
