"""The policy's model in torch, with the LoRA that is being trained."""

import gc
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.numpy import load_file, save_file

from envlab.core.errors import InputError
from envlab.llm import devices, lora, native, placement
from envlab.llm.pull import Unquantised
from envlab.llm.reply import Trace
from envlab.lora import attention, footprint, hardware
from envlab.lora.likelihood import log_probabilities, logits
from envlab.lora.settings import LoraSettings
from envlab.rollout.policy import PolicySettings


class LoraModel:
    """The frozen weights are in `dtype`: by default, bfloat16 where the hardware computes in it."""

    def __init__(
        self,
        weights: Unquantised,
        policy: PolicySettings,
        settings: LoraSettings,
        seed: int,
        dtype: torch.dtype | None = None,
    ) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        torch.set_num_threads(devices.threads(policy.threads))
        torch.manual_seed(seed)
        self.base = weights
        self.temperature = policy.temperature
        self.alpha = 2 * settings.rank
        dtype = dtype or hardware.best_dtype()
        shape = footprint.Shape.of(weights.gguf)
        self.device = hardware.device_map(
            footprint.needed(shape, settings, policy.context, dtype.itemsize)
        )
        self.model = _load(weights.folder, dtype, self.device)
        self.places = _places(self.model, settings.layers, weights.gguf)
        targets = sorted({place.module for place in self.places.values()})
        config = LoraConfig(r=settings.rank, lora_alpha=self.alpha, target_modules=targets)
        self.peft = get_peft_model(self.model, config)
        self.peft.train()

    def save(self, path: Path) -> Path:
        """Write the LoRA as a GGUF, and return its path."""
        lora.write(path, self._tensors(), self.alpha, self.places, self.base.gguf)
        return path

    def load(self, path: Path) -> None:
        """Replace the LoRA with that of a GGUF."""
        self._set(lora.read(path, self._tensors(), self.alpha, self.places))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the cores and the card to llama.cpp. A model spread over several cards stays."""
        native.release_threads()
        if not self.device.startswith("cuda"):
            yield
            return
        self.peft.to("cpu")
        torch.cuda.empty_cache()
        try:
            yield
        finally:
            self.peft.to(self.device)

    def close(self) -> None:
        """Give the threads and the memory back. torch would keep a card's for itself."""
        native.release_threads()
        del self.peft, self.model
        gc.collect()
        torch.cuda.empty_cache()

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        """Return a new optimizer of the LoRA."""
        trained = [parameter for parameter in self.peft.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trained, learning_rate, weight_decay=0, fused=True)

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
        with (folder / "optimizer.pt").open("wb") as file:  # given a path, torch hides a full disk
            torch.save(optimizer.state_dict(), file)
        yield
        for old in set(folder.parent.glob("checkpoint-*")) - {folder}:
            shutil.rmtree(old)

    def load_checkpoint(self, folder: Path, optimizer: torch.optim.Optimizer) -> None:
        """Replace the LoRA and the optimizer's moments with a checkpoint's."""
        self._set(load_file(folder / "adapter_model.safetensors"))
        state = torch.load(folder / "optimizer.pt", map_location="cpu")["state"]
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})

    def imitate(self, optimizer: torch.optim.Optimizer, traces: Sequence[Trace]) -> float:
        """Make one supervised update, and return its loss: the mean over the chosen tokens."""
        if not (tokens := sum(len(trace.choices) for trace in traces)):
            return 0.0
        total = 0.0
        for scores in log_probabilities(self.model, traces, temperature=1):
            loss = -scores.sum() / tokens
            loss.backward()  # type: ignore[no-untyped-call]
            total += loss.item()
        self.step(optimizer)
        return total

    def _set(self, tensors: lora.Tensors) -> None:
        set_peft_model_state_dict(self.peft, {k: torch.tensor(v) for k, v in tensors.items()})

    def _tensors(self) -> lora.Tensors:
        state = get_peft_model_state_dict(self.peft, save_embedding_layers=False)
        return {name: tensor.detach().float().cpu().numpy() for name, tensor in state.items()}


def _places(model: Any, layers: int | None, gguf: Path) -> dict[str, placement.Place]:
    """Return llama.cpp's places for the linear modules of the top layers."""
    lists = (
        module
        for module in model.get_decoder().modules()
        if isinstance(module, torch.nn.ModuleList)
    )
    top = set(max(lists, key=len)[-(layers or 0) :].modules())
    modules = model.named_modules()
    linear = {
        name: module
        for name, module in modules
        if module in top and isinstance(module, torch.nn.Linear)
    }

    def columns(name: str, which: NDArray[np.int64]) -> NDArray[np.float32]:
        return linear[name].weight.detach()[:, which].bfloat16().float().cpu().numpy()

    inputs = {name: module.in_features for name, module in linear.items()}
    if not (found := placement.places(inputs, columns, gguf)):
        raise InputError("envlab cannot train this model: llama.cpp keeps no layer of it as it is.")
    return found


def _load(folder: Path, dtype: torch.dtype, device: str) -> Any:
    """Return the model, or raise `InputError` if its logits are not the ones that we compute."""
    try:
        trees = attention.takes_trees(transformers.AutoConfig.from_pretrained(folder))
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            device_map=device,
            attn_implementation=attention.NAME if trees else None,
        )
    except (ValueError, OSError) as error:
        said = str(error).strip().partition("\n")[0]
        raise InputError(f"envlab cannot train this model. transformers says: {said}") from error
    with torch.no_grad():
        tokens = torch.arange(100, 104)
        given = {"input_ids": tokens[None].to(model.device), "use_cache": False}
        ours = logits(model, model.get_decoder()(**given).last_hidden_state[0], tokens)
        theirs = model(**given).logits[0, :, tokens].to(ours)
    if (ours - theirs).abs().max() > 0.05 * theirs.abs().max():
        raise InputError("envlab cannot train this model, which scales its logits in its own way.")
    return model
