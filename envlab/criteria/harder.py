"""Accepts a stack that the policy wins clearly less often than its base."""

from envlab.criteria._relative import NEVER, Relative
from envlab.criteria._stopping import StoppingRule
from envlab.store import Verdict


class Harder(Relative):
    end = 0
    overshot = Verdict.TOO_HARD
    short = Verdict.TOO_EASY

    def __str__(self) -> str:
        return "fewer wins than now, though not none"

    def strict_rule(self, now: float) -> StoppingRule:
        most = self.settings.max_rollouts
        return StoppingRule(hard=NEVER, target=(now + NEVER) / 2, easy=now, most=most)
