"""The built-in proposers. `designer.kind` names one by its module."""

from envlab.loop.settings import DesignerSettings
from envlab.proposers.agent.attempt import AgentSettings
from envlab.proposers.model.ways import FramedSettings
from envlab.proposers.random import RandomSettings
from envlab.proposers.stress import StressDesignerSettings


class DesignerTable(
    StressDesignerSettings, RandomSettings, AgentSettings, FramedSettings, DesignerSettings
):
    """A recipe's `[designer]` table, with the keys of all built-in proposers."""
