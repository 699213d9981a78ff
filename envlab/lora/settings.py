"""The keys of a recipe's `[train]` table that give a LoRA its shape."""

from pydantic import Field

from envlab.harness.files import Strict


class LoraSettings(Strict):
    rank: int = Field(8, ge=1, le=256)
    """The rank of the LoRA, for either learner."""
    layers: int | None = Field(None, ge=1)
    """How many of the top layers get a LoRA. By default, all."""
