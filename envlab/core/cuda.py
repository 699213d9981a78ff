"""NVIDIA's cards as their driver reports them, and the builds of llama.cpp and torch that fit."""

import ctypes
import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path

QUERY = "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"
# The makers' builds of llama-cpp-python by their CUDA version, with the least driver of each.
LLAMA_BUILDS = {"130": 580, "125": 555, "124": 550, "123": 545, "122": 535, "121": 525, "118": 450}
# The packages that hold the libraries to which such a build links, by its major version.
RUNTIMES = {
    "13": ("nvidia-cuda-runtime>=13,<13.1", "nvidia-cublas>=13,<14"),
    "12": ("nvidia-cuda-runtime-cu12", "nvidia-cublas-cu12"),
    "11": ("nvidia-cuda-runtime-cu11", "nvidia-cublas-cu11"),
}
LIBRARIES = ("libcudart", "libcublasLt", "libcublas")  # each needs those before it
PASCAL = 6.0  # compute capabilities
TURING = 7.5
HOPPER = 9.0


@dataclass(frozen=True)
class NvidiaCard:
    name: str
    driver: int  # its major version
    capability: float

    @property
    def newest_cuda(self) -> int:
        """The newest major version of CUDA that both the driver and the card run."""
        if self.driver >= LLAMA_BUILDS["130"] and self.capability >= TURING:
            return 13
        return 12 if self.driver >= LLAMA_BUILDS["121"] else 11

    @property
    def llama_build(self) -> str | None:
        """The CUDA version of the newest prebuilt llama.cpp that it runs, such as `124`."""
        if self.capability < PASCAL or (self.newest_cuda == 11 and self.capability >= HOPPER):
            return None
        for build, least_driver in LLAMA_BUILDS.items():
            if self.driver >= least_driver and int(build[:2]) <= self.newest_cuda:
                return build
        return None

    @property
    def torch_build(self) -> str | None:
        """The same for torch, which has no build for CUDA 11, or for Blackwell under CUDA 12."""
        if self.newest_cuda == 13:
            return "130"
        return "126" if self.newest_cuda == 12 and self.capability <= HOPPER else None


def card() -> NvidiaCard | None:
    """Return the oldest of the machine's cards, unless the user has hidden them all."""
    program = shutil.which("nvidia-smi")
    if not program or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    return min(_listed(program), key=lambda own: own.capability, default=None)


def load_runtime() -> None:
    """Load the CUDA libraries that pip has installed, where the system's linker does not look."""
    packages = Path(sysconfig.get_path("platlib"), "nvidia")
    for name in LIBRARIES:
        for library in sorted(packages.glob(f"*/lib/{name}.so.*")):
            ctypes.CDLL(str(library))


@cache
def _listed(program: str) -> list[NvidiaCard]:
    done = subprocess.run([program, *QUERY], capture_output=True, errors="replace")
    if done.returncode:  # there is no card, or its driver is not loaded
        return []
    cards = []
    for line in done.stdout.strip().splitlines():
        name, driver, capability = line.rsplit(", ", 2)
        cards.append(NvidiaCard(name, int(driver.partition(".")[0]), float(capability)))
    return cards
