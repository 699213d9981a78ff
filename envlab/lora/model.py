"""The policy's model in torch, with the LoRA that is being trained."""

import logging
import shutil
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from envlab.core.errors import InputError, OutOfMemory
from envlab.llm import devices, lora, native, placement
from envlab.llm.pull import Unquantised
from envlab.llm.reply import Trace
from envlab.lora import allocator, attention
from envlab.lora.footprint import PASS_SIZES, Footprint, Shape
from envlab.lora.hardware import SPREAD, Hardware, is_out_of_memory
from envlab.lora.layer import SCALE, LoraLinear
from envlab.lora.likelihood import logits
from envlab.lora.settings import LoraSettings
from envlab.lora.tree import trees
from envlab.rollout.policy import PolicySettings

T = TypeVar("T")
log = logging.getLogger(__name__)
MUON_RATE = 3  # makes its steps about as long as Adam's are at the start of a run
CURE = "Close other programs, lower policy.context or train.layers, or take a smaller model."


@contextmanager
def training(
    weights: Unquantised, policy: PolicySettings, settings: LoraSettings, seed: int
) -> Iterator["LoraModel"]:
    """Load a model for the block. However that ends, all that torch took is given back."""
    hardware = Hardware.here(allows_cpu=policy.gpu_layers == 0)
    model = None
    try:
        model = LoraModel(weights, policy, settings, seed, hardware)
        yield model
    except BaseException as error:
        _clear_frames(error)
        if is_out_of_memory(error):
            raise OutOfMemory(f"Training ran out of memory, even in small passes. {CURE}") from None
        raise
    finally:
        if model:
            model.close()
        hardware.release()


class LoraModel:
    """The frozen weights are in the hardware's type, and the LoRA in float32."""

    def __init__(
        self,
        weights: Unquantised,
        policy: PolicySettings,
        settings: LoraSettings,
        seed: int,
        hardware: Hardware,
    ) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        torch.set_num_threads(devices.threads(policy.threads))
        torch.manual_seed(seed)
        self.base = weights
        self.temperature = policy.temperature
        self.alpha = SCALE * settings.rank
        self.hardware = hardware
        size = hardware.dtype.itemsize
        footprint = Footprint(Shape.of(weights.gguf), settings, size, hardware.attends_in_blocks)
        self.device = hardware.device_for(footprint.needed(policy.context))
        self.pass_size = footprint.largest_pass(policy.context, hardware.free_on(self.device))
        self.model = _load(weights.folder, hardware.dtype, self.device)
        self._optimizers: list[torch.optim.Optimizer] = []
        self.places = _places(self.model, settings.layers, weights.gguf)
        self.model.requires_grad_(False)
        self.layers = {}
        for name in sorted({place.module for place in self.places.values()}):
            self.layers[name] = LoraLinear(self.model.get_submodule(name), settings.rank)
            self.model.set_submodule(name, self.layers[name])
        self.model.train()
        allocator.keep_freed_memory()

    def save(self, path: Path) -> Path:
        """Write the LoRA as a GGUF, and return its path."""
        lora.write(path, self._tensors(), self.alpha, self.places, self.base.gguf)
        return path

    def load(self, path: Path) -> None:
        """Replace the LoRA with that of a GGUF."""
        self._set(lora.read(path, self._tensors(), self.alpha, self.places))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the cores and the devices to llama.cpp. After an error, the model stays away."""
        native.release_threads()
        homes = [(tensor, tensor.device) for tensor in self._held_tensors()]
        for tensor, _ in homes:
            _move(tensor, torch.device("cpu"))
        self._release()
        yield
        for tensor, home in homes:
            _move(tensor, home)
        allocator.keep_freed_memory()

    def close(self) -> None:
        """Give the threads and the memory back."""
        native.release_threads()
        for optimizer in self._optimizers:
            optimizer.state.clear()
            optimizer.param_groups.clear()
        del self.layers, self.model
        self._release()

    def fitted(self, add_gradients: Callable[[], T]) -> T:
        """Return what a function returns. If memory runs out, call it anew with smaller passes."""
        for smaller in PASS_SIZES[PASS_SIZES.index(self.pass_size) + 1 :]:
            try:
                return add_gradients()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            log.warning("Training ran out of memory, and goes on in smaller passes.")
            self.pass_size = smaller
            self.model.zero_grad()
            self._release()
        return add_gradients()

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        """Return a new optimizer of the LoRA."""
        trained = list(self._parameters().values())
        adam = torch.optim.AdamW(trained, learning_rate, weight_decay=0, fused=True)
        self._optimizers.append(adam)
        return adam

    def orthogonal_optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        """Return a new Muon. It takes as long a step for a rare decision as for a call's form."""
        muon = torch.optim.Muon(
            list(self._parameters().values()),
            lr=MUON_RATE * learning_rate,
            weight_decay=0,
            momentum=0.7,  # with more, the odds of a decision only swing to and fro
            adjust_lr_fn="match_rms_adamw",
        )
        self._optimizers.append(muon)
        return muon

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

    @torch.no_grad()
    def original_states(self, traces: Sequence[Trace]) -> torch.Tensor:
        """Return the last hidden state before each choice, as the model has it with no LoRA."""
        for layer in self.layers.values():
            layer.enabled = False
        try:
            passes = trees(self.model, traces, self.pass_size)
            return torch.cat([tree.hidden(self.model) for tree in passes])
        finally:
            for layer in self.layers.values():
                layer.enabled = True

    def _held_tensors(self) -> list[torch.Tensor]:
        """Return all that stays on a device between two updates."""
        states = [state for own in self._optimizers for state in own.state.values()]
        moments = [tensor for state in states for tensor in state.values()]
        return [*self.model.parameters(), *self.model.buffers(), *moments]

    def _release(self) -> None:
        attention.forget()
        self.hardware.release()

    @torch.no_grad()
    def _set(self, tensors: lora.Tensors) -> None:
        for name, parameter in self._parameters().items():
            parameter.copy_(torch.tensor(tensors[name]))

    def _tensors(self) -> lora.Tensors:
        return {name: own.detach().cpu().numpy() for name, own in self._parameters().items()}

    def _parameters(self) -> dict[str, torch.nn.Parameter]:
        found = {}
        for module, layer in self.layers.items():
            found[lora.peft_name(module, "A")] = layer.lora_A
            found[lora.peft_name(module, "B")] = layer.lora_B
        return found


def _move(tensor: torch.Tensor, device: torch.device) -> None:
    tensor.data = tensor.data.to(device)


def _clear_frames(error: BaseException | None) -> None:
    """A traceback keeps the variables of each frame, and with them the model and its graph."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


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
        branches = attention.takes_trees(transformers.AutoConfig.from_pretrained(folder))
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            device_map=device,
            attn_implementation=attention.NAME if branches else None,
            use_kernels=False,  # on a GPU, transformers would download code and run it
        )
    except (ValueError, OSError) as error:
        said = str(error).strip().partition("\n")[0]
        raise InputError(f"envlab cannot train this model. transformers says: {said}") from error
    if device == SPREAD and any(own.device.type != "cuda" for own in model.parameters()):
        raise OutOfMemory(f"The cards together cannot hold the model for training. {CURE}")
    with torch.no_grad():
        tokens = torch.arange(100, 104)
        given = {"input_ids": tokens[None].to(model.device), "use_cache": False}
        ours = logits(model, model.get_decoder()(**given).last_hidden_state[0], tokens)
        theirs = model(**given).logits[0, :, tokens].to(ours)
    if (ours - theirs).abs().max() > 0.05 * theirs.abs().max():
        raise InputError("envlab cannot train this model, which scales its logits in its own way.")
    return model
