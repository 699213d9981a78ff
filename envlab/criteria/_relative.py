"""What `easier` and `harder` share: a rate that is clearly apart from that of the base."""

from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

from envlab.core.rate import Rate
from envlab.criteria._rate import HOPELESS, RateCriterion, rate_of
from envlab.criteria._stopping import StoppingRule
from envlab.loop.criterion import BASELINE
from envlab.loop.task_run import Evidence, TaskRun
from envlab.rollout.sampler import enough
from envlab.store import Closure, Verdict

ROOM = 0.25  # a task this close to an end has no room to move further that way
PLAIN = 0.1  # a stack this close to that end is plainly easier, or harder
LIKELY = 0.6  # a chance that a rule accepts a stack that is on target
NEVER = 0.03  # as good as never won
ALWAYS = 1 - NEVER


class Relative(RateCriterion):
    end: ClassVar[int]  # the rate that it moves towards: 0 or 1
    overshot: ClassVar[Verdict]  # the verdict on a stack at that end
    short: ClassVar[Verdict]  # and on one that has not moved

    def strict_rule(self, now: float) -> StoppingRule:
        """Return the rule that tests the middle between the base's rate and the end."""
        raise NotImplementedError

    def rule(self, baseline: Rate) -> StoppingRule:
        now = (baseline.wins + 1) / (baseline.n + 2)
        return _feasible(self.strict_rule(now), self.overshot)

    def baseline(self, task: TaskRun) -> Rate:
        _, results = task.sample(task.base, enough(BASELINE))
        return rate_of(results)

    def observe(self, task: TaskRun) -> Evidence:
        """A task is passed over if no stack would have a fair chance of being accepted."""
        baseline = self.baseline(task)
        rule = self.rule(baseline)
        room = abs(self.end - baseline.wins / baseline.n)
        chance_near_end, _ = rule.odds(abs(self.end - PLAIN))
        if room <= ROOM or max(rule.power, chance_near_end) < HOPELESS:
            return Evidence(Verdict.ACCEPT, closed=Closure.MEETS_OBJECTIVE)
        return Evidence(self.short)


@lru_cache(256)
def _feasible(rule: StoppingRule, overshot: Verdict) -> StoppingRule:
    """Near an end, the rollouts are too few to show "not every time". Then one exception does."""
    return rule if rule.power >= LIKELY else replace(rule, lenient=overshot)
