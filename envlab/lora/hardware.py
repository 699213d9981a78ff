"""Where torch computes, and in which type."""

import torch


def best_dtype() -> torch.dtype:
    """Return bfloat16 where the hardware computes in it, and else float32."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if native else torch.float32


def free_on_gpus() -> list[int]:
    """Return the free bytes of each CUDA card."""
    return [torch.cuda.mem_get_info(n)[0] for n in range(torch.cuda.device_count())]


def device_map(needed: float) -> str:
    """Return the card with the most free memory, or `auto` to spread what no card holds."""
    if not (free := free_on_gpus()):
        return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    return "auto" if len(free) > 1 and needed > max(free) else f"cuda:{free.index(max(free))}"
