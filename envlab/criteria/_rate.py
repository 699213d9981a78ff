"""What the user wants of a stack, as a test on its rollouts."""

from dataclasses import replace
from functools import lru_cache

from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.rigger.aim import AimRule
from envlab.rigger.settings import RiggerSettings
from envlab.rigger.stopping import StoppingRule
from envlab.rollout.sampler import Results
from envlab.store import Verdict

BASELINE = 8  # rollouts of the base, where the objective is relative to it
FLOOR = 0.03  # as good as never won; one less this, as good as always
ROOM = 0.25  # a task this close to an end has no room to move further that way
PLAIN = 0.1  # a stack this close to that end is plainly easier, or harder
HOPELESS, LIKELY = 0.2, 0.6  # chances that a rule accepts a stack that is on target


class Objective:
    def __init__(self, settings: RiggerSettings) -> None:
        self.settings, self.kind = settings, settings.objective
        self.relative = self.kind in ("easier", "harder")  # to the baseline
        self.aimed = self.kind == "aimed"

    def __str__(self) -> str:
        low, high = self.settings.steps or (0, 0)
        band = "a success rate of {:.0%} to {:.0%}".format(*self.settings.band)
        return {
            "band": band,
            "weakness": band,
            "aimed": "losses that advice against the weakness prevents",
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
        if self.aimed:
            self._require_pairs(temperature)
            return
        rule = self.rule(Rate(BASELINE // 2, BASELINE))
        if temperature == 0 and rule.hard and rule.easy:
            raise InputError(
                f"At temperature 0 a task is always won or always lost, so {self} cannot be met. "
                "Raise policy.temperature."
            )
        if _power(rule) < HOPELESS:
            raise InputError(
                f"{settings.max_rollouts} rollouts can hardly ever show {self}. "
                "Raise rigger.max_rollouts, or widen the band."
            )

    def off_band(self, rate: Rate) -> float:
        """Return how far a rate lies outside the band."""
        (low, high), share = self.settings.band, rate.wins / max(1, rate.n)
        return max(0, low - share, share - high)

    def _require_pairs(self, temperature: float) -> None:
        if temperature == 0:
            raise InputError(
                "At temperature 0 all pairs of a test of aim can be alike, and one lucky "
                "difference would count many times. Raise policy.temperature."
            )
        if not AimRule(self.settings.max_rollouts).odds(0, 1)[0]:
            raise InputError("So few rollouts can never show an aim. Raise rigger.max_rollouts.")

    def rule(self, baseline: Rate) -> StoppingRule:
        """Return the stopping rule, which for `easier` and `harder` depends on the baseline."""
        most = self.settings.max_rollouts
        if self.relative:
            return _relative_rule(self.kind == "easier", baseline, most)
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
        if not (self.relative or self.aimed):
            return self.judge(results, rate)
        if rate.n < BASELINE:
            return BASELINE - rate.n
        if self.aimed:  # any task can have a stack that is aimed
            return Verdict.TOO_HARD if 2 * rate.wins < rate.n else Verdict.TOO_EASY
        easier = self.kind == "easier"
        room = (rate.n - rate.wins if easier else rate.wins) / rate.n
        near_the_end = 1 - PLAIN if easier else PLAIN
        if room <= ROOM or _best_chance(self.rule(rate), near_the_end) < HOPELESS:
            return Verdict.ACCEPT
        return Verdict.TOO_HARD if easier else Verdict.TOO_EASY


@lru_cache(256)
def _relative_rule(easier: bool, baseline: Rate, most: int) -> StoppingRule:
    """Near an end, `most` rollouts cannot show "not every time" by its odds. Then one loss does."""
    now = (baseline.wins + 1) / (baseline.n + 2)
    if easier:
        rule = StoppingRule(now, (now + 1 - FLOOR) / 2, 1 - FLOOR, most)
    else:
        rule = StoppingRule(FLOOR, (now + FLOOR) / 2, now, most)
    far_end = Verdict.TOO_EASY if easier else Verdict.TOO_HARD
    return rule if _power(rule) >= LIKELY else replace(rule, lenient=far_end)


def _best_chance(rule: StoppingRule, rate: float) -> float:
    """Return the chance of acceptance at the rule's target or at `rate`, whichever is higher."""
    return max(_power(rule), rule.odds(rate)[0])


def _power(rule: StoppingRule) -> float:
    """Return the chance of acceptance for a stack whose true rate is the rule's target."""
    return rule.odds(rule.target)[0]
