"""When the test of aim has seen enough pairs of episodes.

Only pairs that differ say anything. If the advice makes no difference, each is as likely to favour
either hint, whatever the policy's rate, so a sequential sign test bounds the false acceptances.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from math import log

from envlab.store import Pairs, Verdict

FAVOURED = 0.9  # of the differing pairs, if the stack is aimed
ACCEPT = log(18)  # five such pairs, or eight against one
LEAD = 0.15  # it gives up once the antidote leads by less than this for each pair
GRACE = 7  # pairs, that do not count for that
REPAIRED = 0.25  # of the placebo's losses at least, or else they mostly have another cause


@dataclass(frozen=True)
class AimRule:
    most: int  # pairs

    def judge(self, pairs: Pairs) -> Verdict | None:
        """Return the verdict, or None while more pairs are needed."""
        evidence = pairs.helped * log(2 * FAVOURED) + pairs.hurt * log(2 * (1 - FAVOURED))
        repairs_enough = pairs.helped >= REPAIRED * (pairs.helped + pairs.neither)
        if evidence >= ACCEPT and repairs_enough:
            return Verdict.ACCEPT
        if pairs.helped - pairs.hurt > LEAD * (pairs.n - GRACE):
            return Verdict.AIM_NOT_SHOWN if pairs.n >= self.most else None
        if pairs.both == pairs.n:
            return Verdict.TOO_EASY
        if pairs.neither == pairs.n:
            return Verdict.AIM_NOT_SHOWN
        return Verdict.OFF_TARGET

    def needed(self, pairs: Pairs) -> int:
        """Return the pairs to play together: until a verdict, if all helped or none differed."""
        more = 1
        while not (
            self.judge(replace(pairs, helped=pairs.helped + more))
            or self.judge(replace(pairs, neither=pairs.neither + more))
        ):
            more += 1
        return more

    def odds(self, placebo: float, antidote: float, *, alike: bool = False) -> tuple[float, float]:
        """Return the exact chance of acceptance, and the mean rollouts, at these true rates.

        With `alike`, a seed is as lucky under either hint. Otherwise the two are independent.
        """
        both = min(placebo, antidote) if alike else placebo * antidote
        chances = {
            "both": both,
            "helped": antidote - both,
            "hurt": placebo - both,
            "neither": 1 - placebo - antidote + both,
        }
        # By the pairs so far, and the number of pairs at which they are judged next.
        undecided = {(Pairs(), self.needed(Pairs())): 1.0}
        accepted = 0.0
        rollouts = 0.0
        while undecided:
            reached: dict[tuple[Pairs, int], float] = defaultdict(float)
            for (pairs, due), so_far in undecided.items():
                for outcome, chance in chances.items():
                    if chance <= 0:
                        continue
                    after = replace(pairs, **{outcome: getattr(pairs, outcome) + 1})
                    if after.n < due:
                        reached[after, due] += so_far * chance
                    elif (verdict := self.judge(after)) is None:
                        reached[after, due + self.needed(after)] += so_far * chance
                    else:
                        rollouts += so_far * chance * 2 * after.n
                        if verdict is Verdict.ACCEPT:
                            accepted += so_far * chance
            undecided = reached
        return accepted, rollouts
