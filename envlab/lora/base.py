"""The model that a LoRA is trained on. torch is imported only when there is something to train."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.learn.settings import TrainSettings
from envlab.llm.pull import Unquantised
from envlab.rollout.policy import PolicySettings

if TYPE_CHECKING:
    from envlab.learn.weights.model import LoraModel


def require(policy: PolicySettings, *, grpo: bool) -> None:
    """Raise `InputError` if this policy cannot be trained here."""
    if not all(map(find_spec, ("torch", "transformers", "peft"))):
        raise missing_extra("Training", "train")
    if policy.function:
        raise InputError('A function cannot be trained. It can learn with learn.by = "skills".')
    if policy.url:
        raise InputError("A model behind a server cannot be trained. Leave policy.url out.")
    if grpo and not policy.temperature:
        raise InputError("At temperature 0 a group's rollouts are all alike. Raise it to train.")


@dataclass
class Base:
    weights: Unquantised
    policy: PolicySettings
    settings: TrainSettings
    unload: Callable[[], None]  # frees llama.cpp's models, since the gradients need the memory

    def lora(self, seed: int, earlier: str | None) -> "LoraModel":
        """Load the model, with the LoRA `earlier`, or else the recipe's, or else a new one."""
        from envlab.learn.weights.model import LoraModel

        self.unload()
        lora = LoraModel(self.weights, self.policy, self.settings, seed)
        if path := earlier or self.policy.lora:
            lora.load(Path(path))
        return lora
