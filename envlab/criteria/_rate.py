"""What the criteria share that test a rate of the policy's."""

from pydantic import Field

from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.criteria._stopping import StoppingRule
from envlab.harness.files import Strict
from envlab.harness.stack import Stack
from envlab.loop.criterion import BASELINE, Criterion, Ruling
from envlab.loop.task_run import Evidence, TaskRun
from envlab.rollout.sampler import Results
from envlab.store import Closure, Verdict

HOPELESS = 0.2  # a chance that a rule accepts a stack that is on target
PHRASES = {
    Verdict.ACCEPT: "meets",
    Verdict.TOO_HARD: "too seldom to show",
    Verdict.TOO_EASY: "too often to show",
    Verdict.UNDECIDED: "too close to call for",
}


class RolloutSettings(Strict):
    max_rollouts: int = Field(24, ge=4, le=1000)
    """The rollouts for one verdict. Under `aimed`, so many are played with each hint."""


class RateCriterion(Criterion):
    """Plays a stack until a stopping rule decides on its rate of wins."""

    table = "rigger"
    Settings = RolloutSettings
    settings: RolloutSettings

    def rule(self, baseline: Rate) -> StoppingRule:
        """Return the stopping rule, which may depend on the rate of the base."""
        raise NotImplementedError

    def baseline(self, task: TaskRun) -> Rate:
        """Return the rate of the base, if the rule depends on it."""
        return Rate(0, 0)

    def verdict(self, results: Results, baseline: Rate) -> Verdict | int:
        """Return the verdict on rollouts without errors, or how many more it takes at least."""
        rule = self.rule(baseline)
        wins = rate_of(results).wins
        return rule.judge(wins, len(results)) or rule.needed(wins, len(results))

    def observe(self, task: TaskRun) -> Evidence:
        """Judge the base as a candidate would be. A bare task that passes needs no component."""
        verdict, results = task.sample(task.base, lambda results: self.verdict(results, Rate(0, 0)))
        if verdict is Verdict.UNDECIDED and 2 * rate_of(results).wins < len(results):
            return Evidence(Verdict.TOO_HARD)
        if verdict is Verdict.ACCEPT and not task.base.components:
            return Evidence(verdict, closed=Closure.MEETS_OBJECTIVE)
        return Evidence(verdict)

    def judge(self, stack: Stack, task: TaskRun) -> Ruling:
        baseline = self.baseline(task)
        verdict, results = task.sample(stack, lambda results: self.verdict(results, baseline))
        return Ruling(verdict, f"Won {rate_of(results)}: {PHRASES[verdict]} {self}.")

    def require(self, temperature: float, max_steps: int) -> None:
        rule = self.rule(Rate(BASELINE // 2, BASELINE))
        if temperature == 0 and rule.hard and rule.easy:
            raise InputError(
                f"At temperature 0 a task is always won or always lost, so {self} cannot be met. "
                "Raise policy.temperature."
            )
        if rule.power < HOPELESS:
            raise InputError(
                f"{self.settings.max_rollouts} rollouts can hardly ever show {self}. "
                "Raise rigger.max_rollouts, or widen the band."
            )


def rate_of(results: Results) -> Rate:
    """Return how many of these episodes were won."""
    return Rate.of(result.outcome for result in results)
