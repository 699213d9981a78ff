"""The keys of a recipe's `[train]` table that give a LoRA its shape."""

from pydantic import Field

from envlab.harness.files import Strict


class LoraSettings(Strict):
    rank: int = Field(8, ge=1, le=256)
    layers: int | None = Field(None, ge=1)  # the top ones that get a LoRA; or all
