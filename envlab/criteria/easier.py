"""Accepts a stack that the policy wins clearly more often than its base."""

from envlab.criteria._relative import ALWAYS, Relative
from envlab.criteria._stopping import StoppingRule
from envlab.store import Verdict


class Easier(Relative):
    end = 1
    overshot = Verdict.TOO_EASY
    short = Verdict.TOO_HARD

    def __str__(self) -> str:
        return "more wins than now, though not every time"

    def strict_rule(self, now: float) -> StoppingRule:
        most = self.settings.max_rollouts
        return StoppingRule(hard=now, target=(now + ALWAYS) / 2, easy=ALWAYS, most=most)
