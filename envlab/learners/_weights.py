"""What the learners of a LoRA share. torch is imported only when there is something to train."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from envlab.core.environment import Progress
from envlab.core.errors import InputError, OutOfMemory
from envlab.core.extras import missing_extra
from envlab.llm import files, pull
from envlab.llm.models import Models
from envlab.loop.learner import Learner

if TYPE_CHECKING:
    from envlab.lora.model import LoraModel


class WeightLearner(Learner):
    trains = True

    def absent_models(self) -> list[str]:
        policy = self.experiment.policy
        if policy.url or not policy.is_model or pull.unquantised_on_disk(policy.model):
            return []
        return [policy.model]

    def fetch(self, progress: Progress) -> None:
        self.require_trainable()
        self._require_memory(progress)
        if not files.on_disk(self.experiment.policy.model):
            pull.pull(self.experiment.policy.model, progress)
        pull.unquantised(self.experiment.policy.model, progress)

    def require(self, models: Models) -> None:
        self.fetch(lambda *progress: None)

    def require_trainable(self) -> None:
        """Raise `InputError` if this policy cannot be trained here."""
        policy = self.experiment.policy
        if not all(map(find_spec, ("torch", "transformers", "accelerate"))):
            raise missing_extra("Training", "train")
        if policy.command:
            raise InputError(
                "A program cannot be trained. Its wins can teach a model, as a chat export."
            )
        if policy.function:
            raise InputError('A function cannot be trained. It can learn with learn.by = "skills".')
        if policy.url:
            raise InputError("A model behind a server cannot be trained. Leave policy.url out.")
        if self.experiment.cluster:
            raise InputError("Training plays the recipe's model here. Leave [cluster] out.")

    @contextmanager
    def lora(self, models: Models, earlier: str | None) -> Iterator["LoraModel"]:
        """Load the model, with the LoRA `earlier`, or else the recipe's, or else a new one."""
        from envlab.llm import peft_folder
        from envlab.lora.model import training

        experiment = self.experiment
        models.unload()  # the gradients need the memory
        weights = pull.unquantised(experiment.policy.model, lambda *progress: None)
        with training(weights, experiment.policy, experiment.train, experiment.seed) as lora:
            if path := earlier or experiment.policy.lora:
                lora.load(peft_folder.as_gguf(Path(path), experiment.policy.model))
            yield lora

    def _require_memory(self, progress: Progress) -> None:
        """Refuse a model that this machine cannot train even on short prompts, in small passes."""
        from envlab.llm.memory import DEPTH
        from envlab.lora.footprint import PASS_SIZES, Footprint, Shape
        from envlab.lora.hardware import Hardware

        policy = self.experiment.policy
        hardware = Hardware.here(allows_cpu=policy.gpu_layers == 0)
        shape = Shape.known(policy.model)
        if not shape and (config := pull.config(policy.model, progress)):
            shape = Shape.of_config(config)
        if not shape:
            return
        size = hardware.dtype.itemsize
        footprint = Footprint(shape, self.experiment.train, size, hardware.attends_in_blocks)
        least = footprint.needed(min(policy.context, DEPTH), PASS_SIZES[-1])
        if least > hardware.capacity():
            raise OutOfMemory(
                f"Training {policy.model} takes {least / 2**30:.1f} GB at least, and this machine "
                f"has {hardware.capacity() / 2**30:.1f} GB for it. Take a smaller policy.model."
            )
