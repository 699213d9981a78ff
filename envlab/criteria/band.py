"""Accepts a stack that the policy wins some of the time."""

from pydantic import field_validator

from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.criteria._rate import RateCriterion, RolloutSettings
from envlab.criteria._stopping import StoppingRule


class BandSettings(RolloutSettings):
    band: tuple[float, float] = (0.2, 0.8)
    """The lowest and the highest success, for the objective `band`."""

    @field_validator("band")
    @classmethod
    def _is_a_band(cls, band: tuple[float, float]) -> tuple[float, float]:
        low, high = band
        if not 0 <= low < high <= 1:
            raise ValueError("band must be [low, high] with 0 <= low < high <= 1")
        return band


class Band(RateCriterion):
    Settings = BandSettings
    settings: BandSettings

    def __str__(self) -> str:
        low, high = self.settings.band
        return f"a success rate of {low:.0%} to {high:.0%}"

    def rule(self, baseline: Rate) -> StoppingRule:
        low, high = self.settings.band
        return StoppingRule.band(low, high, self.settings.max_rollouts)

    def require(self, temperature: float, max_steps: int) -> None:
        if self.settings.band == (0, 1):
            raise InputError("Every stack is in a band of 0 to 1. Narrow rigger.band.")
        super().require(temperature, max_steps)
