"""What the user wants of a stack, as a test on its rollouts."""

from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.rigger.settings import RiggerSettings
from envlab.rigger.stopping import StoppingRule
from envlab.rollout.sampler import Results
from envlab.store import Verdict

BASELINE = 8  # rollouts of the base, where the objective is relative to it
FLOOR = 0.03  # as good as never won; one less this, as good as always
ROOM = 0.25  # a task this close to an end has no room to move further that way


class Objective:
    def __init__(self, settings: RiggerSettings) -> None:
        self.settings, self.kind = settings, settings.objective

    def __str__(self) -> str:
        low, high = self.settings.steps or (0, 0)
        band = "a success rate of {:.0%} to {:.0%}".format(*self.settings.band)
        return {
            "band": band,
            "weakness": band,
            "easier": "more wins than now, though not every time",
            "harder": "fewer wins than now, though not none",
            "steps": f"wins in {low} to {high} steps",
        }[self.kind]

    def require(self, temperature: float, max_steps: int) -> None:
        """Refuse an objective that no candidate could be shown to meet."""
        settings = self.settings
        if settings.steps and settings.steps[0] > max_steps:
            raise InputError(
                f"No win can take {settings.steps[0]} steps: the limit is {max_steps}."
            )
        if self.kind in ("band", "weakness") and settings.band == (0, 1):
            raise InputError("Every stack is in a band of 0 to 1. Narrow rigger.band.")
        rule = self.rule(Rate(BASELINE // 2, BASELINE))
        if temperature == 0 and rule.hard and rule.easy:
            raise InputError(
                f"At temperature 0 a task is always won or always lost, so {self} cannot be met. "
                "Raise policy.temperature."
            )
        if rule.odds(rule.target)[0] < 0.2:
            raise InputError(
                f"{settings.max_rollouts} rollouts can hardly ever show {self}. "
                "Raise rigger.max_rollouts, or widen the band."
            )

    def rule(self, baseline: Rate) -> StoppingRule:
        """Return the stopping rule, which for `easier` and `harder` depends on the baseline."""
        most = self.settings.max_rollouts
        now = (baseline.wins + 1) / (baseline.n + 2)
        if self.kind == "easier":
            return StoppingRule(now, (now + 1 - FLOOR) / 2, 1 - FLOOR, most)
        if self.kind == "harder":
            return StoppingRule(FLOOR, (now + FLOOR) / 2, now, most)
        if self.kind == "steps":
            return StoppingRule(0.1, 0.6, None, most)
        return StoppingRule.band(*self.settings.band, most)

    def judge(self, results: Results, baseline: Rate) -> Verdict | int:
        """Return a verdict on rollouts without errors, or how many more it takes at least."""
        low, high = self.settings.steps or (0, 10**9)
        wins = [result.length for result in results if result.outcome == "won"]
        hits, rule = sum(low <= length <= high for length in wins), self.rule(baseline)
        verdict = rule.judge(hits, len(results))
        if verdict is Verdict.TOO_HARD and 2 * sum(length < low for length in wins) > len(results):
            return Verdict.TOO_EASY
        return verdict or rule.needed(hits, len(results))

    def judge_base(self, results: Results) -> Verdict | int:
        """Judge the task as it stands, where `accept` means that it needs no component."""
        rate = Rate.of(result.outcome for result in results)
        if self.kind not in ("easier", "harder"):
            return self.judge(results, rate)
        if rate.n < BASELINE:
            return BASELINE - rate.n
        if self.kind == "easier":
            return Verdict.ACCEPT if rate.wins >= (1 - ROOM) * rate.n else Verdict.TOO_HARD
        return Verdict.ACCEPT if rate.wins <= ROOM * rate.n else Verdict.TOO_EASY
