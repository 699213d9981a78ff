"""Accepts a stack that the policy often wins in a given number of steps."""

from pydantic import field_validator

from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.criteria._rate import RateCriterion, RolloutSettings
from envlab.criteria._stopping import StoppingRule
from envlab.rollout.sampler import Results
from envlab.store import Verdict

SELDOM = 0.1
OFTEN = 0.6


class StepsSettings(RolloutSettings):
    steps: tuple[int, int] | None = None
    """The fewest and the most steps of a win, for the objective `steps`."""

    @field_validator("steps")
    @classmethod
    def _is_a_range(cls, steps: tuple[int, int] | None) -> tuple[int, int] | None:
        if steps and not 1 <= steps[0] <= steps[1]:
            raise ValueError("steps must be [low, high] with 1 <= low <= high")
        return steps


class Steps(RateCriterion):
    Settings = StepsSettings
    settings: StepsSettings

    def __str__(self) -> str:
        fewest, most = self._steps
        return f"wins in {fewest} to {most} steps"

    def rule(self, baseline: Rate) -> StoppingRule:
        return StoppingRule(hard=SELDOM, target=OFTEN, easy=None, most=self.settings.max_rollouts)

    def verdict(self, results: Results, baseline: Rate) -> Verdict | int:
        fewest, most = self._steps
        lengths = [result.length for result in results if result.outcome == "won"]
        hits = sum(fewest <= length <= most for length in lengths)
        too_quick = sum(length < fewest for length in lengths)
        rule = self.rule(baseline)
        verdict = rule.judge(hits, len(results))
        if verdict is Verdict.TOO_HARD and 2 * too_quick > len(results):
            return Verdict.TOO_EASY
        return verdict or rule.needed(hits, len(results))

    def require(self, temperature: float, max_steps: int) -> None:
        fewest, _ = self._steps
        if fewest > max_steps:
            raise InputError(f"No win can take {fewest} steps: the limit is {max_steps}.")
        super().require(temperature, max_steps)

    def check_recipe(self) -> None:
        if not self.settings.steps:
            raise ValueError('objective = "steps" and steps = [low, high] go together')

    @property
    def _steps(self) -> tuple[int, int]:
        assert self.settings.steps
        return self.settings.steps
