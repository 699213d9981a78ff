"""The built-in criteria. `rigger.objective` names one by its module."""

from envlab.criteria.steps import StepsSettings
from envlab.criteria.weakness import WeaknessSettings
from envlab.loop.settings import RiggerSettings


class RiggerTable(WeaknessSettings, StepsSettings, RiggerSettings):
    """A recipe's `[rigger]` table, with the keys of all built-in criteria."""
