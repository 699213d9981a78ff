"""How often the stopping rule is right, computed exactly from the rule that the rigger uses."""

from collections.abc import Callable
from math import comb
from pathlib import Path

from envlab.criteria._stopping import StoppingRule
from envlab.criteria.aimed.rule import AimRule
from envlab.criteria.band import BandSettings


def run(data: Path | None, say: Callable[[str], None]) -> dict[str, float]:
    """Return the rule's error rates and costs, beside those of five fixed rollouts."""
    settings = BandSettings()
    rule = StoppingRule.band(*settings.band, settings.max_rollouts)
    accepted, rollouts = zip(*(rule.odds(tenths / 10) for tenths in range(11)), strict=True)
    return {
        "false_accept": max(accepted[1], accepted[9]),
        "true_accept": accepted[5],
        "rollouts_hopeless": rollouts[1],
        "rollouts_in_band": rollouts[5],
        **{f"accept_at_0.{tenths}": accepted[tenths] for tenths in (2, 3, 4)},
        "five_rollouts_false_accept": _two_or_three_of_five(0.1),
        "five_rollouts_true_accept": _two_or_three_of_five(0.5),
        **_aim(AimRule(settings.max_rollouts)),
    }


def _aim(rule: AimRule) -> dict[str, float]:
    """Unless a name says `alike`, the two episodes of a seed are independent, as a model's are."""
    noise = [rule.odds(rate / 20, rate / 20) for rate in range(1, 20)]
    figures = {
        "aim_false_accept": max(accepted for accepted, _ in noise),
        "aim_rollouts_noise": max(rollouts for _, rollouts in noise),
        "aim_rollouts_noise_alike": rule.odds(0.5, 0.5, alike=True)[1],
    }
    for low, high in ((0, 100), (50, 100), (20, 80), (20, 50)):
        accepted, rollouts = rule.odds(low / 100, high / 100)
        figures |= {
            f"aim_accept_{low}_to_{high}": accepted,
            f"aim_rollouts_{low}_to_{high}": rollouts,
        }
    return figures | {"aim_accept_20_to_50_alike": rule.odds(0.2, 0.5, alike=True)[0]}


def _two_or_three_of_five(rate: float) -> float:
    return sum(comb(5, wins) * rate**wins * (1 - rate) ** (5 - wins) for wins in (2, 3))
