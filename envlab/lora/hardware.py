"""Where torch computes, in which type, and how it gives a device's memory back."""

import gc
from dataclasses import dataclass

import psutil
import torch

from envlab.core import cuda, extras
from envlab.core.errors import InputError
from envlab.lora import allocator

SPREAD = "auto"  # transformers' name for all cards together
MAC_WITH_BFLOAT16 = (14, 0)


@dataclass(frozen=True)
class Hardware:
    """What trains: the CUDA cards, or else a Mac's GPU, or else the CPU."""

    kind: str  # torch's name for it
    dtype: torch.dtype

    @classmethod
    def here(cls, *, allows_cpu: bool) -> "Hardware":
        """Raises `InputError` for a card that torch cannot use, unless the CPU is allowed."""
        if torch.cuda.is_available():  # its count of cards also has those of too old a driver
            return cls("cuda", _dtype(torch.cuda.is_bf16_supported(including_emulation=False)))
        if torch.backends.mps.is_available():
            return cls("mps", _dtype(torch.backends.mps.is_macos_or_newer(*MAC_WITH_BFLOAT16)))
        if (card := cuda.card()) and not allows_cpu:
            raise InputError(
                f"{extras.torch_cure(card)} To use the CPU instead, set policy.gpu_layers=0."
            )
        flags = torch.cpu.get_capabilities()
        return cls("cpu", _dtype(bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))))

    @property
    def attends_in_blocks(self) -> bool:
        """Only CUDA has a kernel whose memory does not grow with the square of the tokens."""
        return self.kind != "cuda"

    def capacity(self) -> int:
        """Return its bytes, with those that other programs hold."""
        if self.kind == "cuda":
            cards = range(torch.cuda.device_count())
            return sum(torch.cuda.get_device_properties(card).total_memory for card in cards)
        if self.kind == "mps":
            return torch.mps.recommended_max_memory()
        return int(psutil.virtual_memory().total)

    def free(self) -> list[int]:
        """Return the free bytes of each of its devices."""
        if self.kind == "cuda":
            return [torch.cuda.mem_get_info(card)[0] for card in range(torch.cuda.device_count())]
        if self.kind == "mps":
            return [torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()]
        return [psutil.virtual_memory().available]

    def device_for(self, needed: float) -> str:
        """Return the card with the most free memory, or all of them if none holds enough."""
        if self.kind != "cuda":
            return self.kind
        free = self.free()
        return SPREAD if len(free) > 1 and needed > max(free) else f"cuda:{free.index(max(free))}"

    def free_on(self, device: str) -> int:
        """Return the free bytes of what `device_for` has chosen."""
        return sum(self.free()) if device == SPREAD else max(self.free())

    def release(self) -> None:
        """Give back what torch no longer uses, but would keep for itself."""
        gc.collect()
        if self.kind == "cuda":
            torch.cuda.empty_cache()
        elif self.kind == "mps":
            torch.mps.empty_cache()
        allocator.return_freed_memory()


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether torch could not allocate. Only on CUDA has that a type of its own."""
    signs = ("out of memory", "can't allocate memory", "Invalid buffer size")
    is_said = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return is_said or isinstance(error, torch.OutOfMemoryError)


def _dtype(has_bfloat16: bool) -> torch.dtype:
    return torch.bfloat16 if has_bfloat16 else torch.float32
