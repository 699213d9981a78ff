"""The policy's model in torch, with the LoRA that is being trained."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.numpy import load_file, save_file

from envlab.learn.settings import TrainSettings
from envlab.learn.weights import attention
from envlab.learn.weights.likelihood import log_probabilities
from envlab.llm import devices, lora
from envlab.llm.files import Unquantised
from envlab.llm.reply import Trace
from envlab.rollout.policy import PolicySettings


class LoraModel:
    """With `fast`, the frozen weights are in bfloat16 where the hardware computes in it."""

    def __init__(
        self,
        weights: Unquantised,
        policy: PolicySettings,
        settings: TrainSettings,
        seed: int,
        *,
        fast: bool = False,
    ) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        torch.set_num_threads(policy.threads or devices.default_threads())
        torch.manual_seed(seed)
        self.base, self.settings, self.seed = weights.gguf, settings, seed
        self.temperature, self.alpha = policy.temperature, 2 * settings.rank
        dtype = torch.bfloat16 if fast and _has_bfloat16() else torch.float32
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            weights.folder, dtype=dtype, attn_implementation=attention.NAME
        )
        top = self.model.get_decoder().layers[-(settings.layers or 0) :]  # type: ignore[no-untyped-call]
        linear = {module for module in top.modules() if isinstance(module, torch.nn.Linear)}
        targets = [name for name, module in self.model.named_modules() if module in linear]
        config = LoraConfig(r=settings.rank, lora_alpha=self.alpha, target_modules=targets)
        self.peft = get_peft_model(self.model, config)
        self.peft.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self.peft.train()

    def save(self, path: Path) -> Path:
        """Write the LoRA as a GGUF, and return its path."""
        lora.write(path, self._tensors(), self.alpha, self.model.config.to_dict(), self.base)
        return path

    def load(self, path: Path) -> None:
        """Replace the LoRA with that of a GGUF."""
        self._set(lora.read(path, self._tensors(), self.alpha, self.model.config.to_dict()))

    def optimizer(self) -> torch.optim.Optimizer:
        """Return a new optimizer of the LoRA."""
        trained = [parameter for parameter in self.peft.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trained, self.settings.learning_rate, weight_decay=0, fused=True)

    def step(self, optimizer: torch.optim.Optimizer) -> None:
        """Apply the gradients, clipped, and reset them."""
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
        optimizer.step()
        optimizer.zero_grad()

    @contextmanager
    def checkpoint(self, folder: Path, optimizer: torch.optim.Optimizer) -> Iterator[None]:
        """Write the LoRA and the optimizer. Once the block has recorded that, drop older ones."""
        folder.mkdir(parents=True, exist_ok=True)
        save_file(dict(self._tensors()), folder / "adapter_model.safetensors")
        torch.save(optimizer.state_dict(), folder / "optimizer.pt")
        yield
        for old in set(folder.parent.glob("checkpoint-*")) - {folder}:
            shutil.rmtree(old)

    def load_checkpoint(self, folder: Path, optimizer: torch.optim.Optimizer) -> None:
        """Replace the LoRA and the optimizer's moments with a checkpoint's."""
        self._set(load_file(folder / "adapter_model.safetensors"))
        state = torch.load(folder / "optimizer.pt", map_location="cpu")["state"]
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})

    def imitate(
        self, optimizer: torch.optim.Optimizer, traces: Sequence[Trace], temperature: float
    ) -> float:
        """Make one supervised update, and return its loss: the mean over the chosen tokens."""
        if not len(scores := log_probabilities(self.model, traces, temperature)):
            return 0.0
        (loss := -scores.mean()).backward()  # type: ignore[no-untyped-call]
        self.step(optimizer)
        return loss.item()

    def _set(self, tensors: lora.Tensors) -> None:
        set_peft_model_state_dict(self.peft, {k: torch.tensor(v) for k, v in tensors.items()})

    def _tensors(self) -> lora.Tensors:
        state = get_peft_model_state_dict(self.peft, save_embedding_layers=False)
        return {name: tensor.detach().float().cpu().numpy() for name, tensor in state.items()}


def _has_bfloat16() -> bool:
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
