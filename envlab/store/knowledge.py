"""What a policy has learned, as plain data."""

from typing import Literal

from pydantic import Field

from envlab.harness.files import Strict
from envlab.store.skills import Form, Skill


class SkillSettings(Strict):
    """A recipe's `[skills]` table."""

    forms: tuple[Form, ...] = Field(("example", "note"), min_length=1)
    """What is mined: `example`, `note` or both."""
    embedder: str = "minilm"
    """The model that embeds texts, to retrieve skills."""
    retrieval: Literal["cosine", "mmr"] = "mmr"
    """`cosine` takes the nearest skills, and `mmr` also wants them to differ."""
    top: int = Field(3, ge=1, le=32)
    """How many skills an episode gets."""
    tokens: int = Field(1000, ge=16)
    """The length of those skills in all."""
    adapt: bool = False
    """Whether an example is retold with the task's own subjects."""


class Knowledge(Strict):
    """What an arm's policy has on top of the recipe's: skills, a LoRA, or both."""

    skills: tuple[Skill, ...] = ()
    settings: SkillSettings = SkillSettings()
    lora: str | None = None  # a GGUF, in place of the recipe's
    unquantised: str | None = None  # the GGUF to sample from and trace, while a LoRA is trained
    hint: str = Field("", exclude=True)  # advice during a test of aim. It is never learned
    unconstrained: bool = Field(False, exclude=True)  # whether it plays as it would elsewhere


NOTHING = Knowledge()
