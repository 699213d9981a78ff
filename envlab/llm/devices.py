"""What this machine and this build of llama.cpp can compute on."""

import ctypes
import os
import platform
from dataclasses import dataclass

import psutil

from envlab.core import cuda
from envlab.llm import native
from envlab.llm.library import llama

# ggml's types of GPU
DISCRETE = 1
INTEGRATED = 2


@dataclass(frozen=True)
class Device:
    name: str
    type: int
    free: int  # bytes


def devices() -> list[Device]:
    """Return the devices that this build of llama.cpp sees."""
    native.start()
    ggml = llama.llama_cpp._lib  # resolves the symbols of the ggml libraries that it links
    ggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    ggml.ggml_backend_dev_description.restype = ctypes.c_char_p
    found = []
    for index in range(ggml.ggml_backend_dev_count()):
        device = ctypes.c_void_p(ggml.ggml_backend_dev_get(ctypes.c_size_t(index)))
        free = ctypes.c_size_t()
        total = ctypes.c_size_t()
        ggml.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
        name = ggml.ggml_backend_dev_description(device).decode().strip()
        found.append(Device(name, ggml.ggml_backend_dev_type(device), free.value))
    return found


def gpus() -> list[Device]:
    """Return the GPUs that llama.cpp uses: an integrated one only if there is no other."""
    found = devices()
    return [d for d in found if d.type == DISCRETE] or [d for d in found if d.type == INTEGRATED]


def free_memory() -> int:
    """Return the bytes that models may take: the GPUs', if there are any."""
    return sum(gpu.free for gpu in gpus()) or psutil.virtual_memory().available


def unused_gpu() -> str | None:
    """Return the cause and the cure, if the machine has a GPU that this build cannot use."""
    card = cuda.card()
    is_mac = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if gpus() or not (card or is_mac):
        return None
    if card:
        return (
            f"llama.cpp does not see the {card.name}: it was built without CUDA, or for a newer "
            f"one than {card.newest_cuda}. `make gpu` installs a build that fits"
        )
    return "llama.cpp was built without Metal. `make gpu` builds it again"


def cores() -> int:
    """Return the physical cores that this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1024
    return min(allowed, psutil.cpu_count(logical=False) or 1)


def threads(chosen: int | None) -> int:
    """Return `chosen`, or else all cores. A larger machine keeps one for the benchmark."""
    return chosen or min(16, cores() - 1 if cores() > 2 else cores())
