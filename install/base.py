"""Installs envlab into the Python that runs this, and downloads a model while llama.cpp compiles.

The Makefile calls it, with llama.cpp's options in $CMAKE_ARGS. It needs only the standard library.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from envlab.core import cuda  # noqa: E402

LLAMA = "llama-cpp-python"
PIP = sys.executable, "-m", "pip"
INSTALL = *PIP, "install", "--constraint", str(ROOT / "constraints.txt")
PROBE = sys.executable, str(ROOT / "install" / "probe.py")
DOWNLOAD = "import sys; from envlab.llm.pull import download; download(sys.argv[1], print)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheels", help="the index of the makers' wheels; without it, compile")
    parser.add_argument("--nvcc", help="the CUDA compiler, if there is one")
    parser.add_argument("--cuda", help="CMake's options for that compiler")
    parser.add_argument("--gpu", action="store_true", help="replace llama.cpp, with a GPU's build")
    parser.add_argument("--model", help="a model to download meanwhile")
    given = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        others = pool.submit(install_others, given.model)
        install_llama(given)
        if not others.done():
            print("Fetching the other packages" + " and the model" * bool(given.model), flush=True)
        others.result()
    install(LLAMA)  # what it depends on


def install_llama(given: argparse.Namespace) -> None:
    """Install the best build that works here. Without `--gpu`, the last resort is the CPU."""
    card = cuda.card()
    if given.gpu:
        run(*PIP, "uninstall", "--yes", LLAMA)
    if card and install_for_card(card, given):
        return
    if card:
        print(f"No build of llama.cpp works with the {card.name}. {cure(card)}", flush=True)
    kind = given.wheels and not (given.gpu and given.cuda) and fitting_wheel(cpu_flags())
    if not (kind and install_wheel(f"{given.wheels}/{kind}/{LLAMA}/")):
        for_another_machine = given.cuda if given.gpu and not card else ""
        if failure := compile_llama(for_another_machine, cached=not given.gpu):
            sys.exit(f"{failure}Could not install llama.cpp. The reason is above.")
    if card and given.gpu:
        sys.exit("llama.cpp is installed for the CPU only.")


def install_for_card(card: cuda.NvidiaCard, given: argparse.Namespace) -> bool:
    """Try the makers' wheel for the driver, then a compile. Return whether one sees the card."""
    if given.wheels and (build := card.llama_build):
        page = f"{given.wheels}/cu{build}/{LLAMA}/"
        if install_wheel(page, cuda.RUNTIMES[build[:2]], on_gpu=True):
            return True
    if not given.nvcc or toolkit_version(given.nvcc) > card.newest_cuda:
        return False
    if failure := compile_llama(given.cuda, cached=False):
        print(f"{failure}Could not compile llama.cpp for CUDA. The reason is above.", flush=True)
        return False
    return kept_if_it_works(on_gpu=True)


def cure(card: cuda.NvidiaCard) -> str:
    """Say how to get a build for a card."""
    return (
        f"Its driver {card.driver} runs CUDA {card.newest_cuda}. Install that CUDA toolkit, or set "
        "CUDA_HOME to its folder, and run `make gpu`. "
        "Until then, an empty CUDA_VISIBLE_DEVICES chooses the CPU."
    )


def toolkit_version(nvcc: str) -> int:
    """Return the compiler's major version. What a newer one than the driver builds sees no card."""
    release = re.search(r"release (\d+)", run(nvcc, "--version").stdout)
    return int(release[1]) if release else 0


def cpu_flags() -> set[str]:
    """Return the words of Linux's description of the CPU."""
    info = Path("/proc/cpuinfo")
    return set(info.read_text().split()) if info.exists() else set()


def fitting_wheel(flags: set[str]) -> str | None:
    """Return the kind of wheel that is as fast here as a build would be, if there is one."""
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "metal"
    return "cpu" if "avx2" in flags and not flags & {"avx512f", "avx_vnni"} else None


def install_wheel(page: str, runtime: tuple[str, ...] = (), *, on_gpu: bool = False) -> bool:
    """Install the wheel that a page links to, and return whether there is one and it works."""
    source = "--no-index", "--find-links", page, "--retries=0", "--timeout=10"
    if run(*INSTALL, "--no-deps", "--only-binary", LLAMA, *source, LLAMA).returncode:
        return False
    if runtime:
        run(*INSTALL, "--no-deps", *runtime)
    return kept_if_it_works(on_gpu=on_gpu)


def kept_if_it_works(*, on_gpu: bool) -> bool:
    """Return whether llama.cpp loads, and sees a GPU if it should. If not, remove it."""
    probed = run(*PROBE)
    works = not probed.returncode and (not on_gpu or probed.stdout.strip() == "gpu")
    if not works:
        run(*PIP, "uninstall", "--yes", LLAMA)
    return works


def compile_llama(options: str, cached: bool) -> str:
    """Compile and install llama.cpp, and return the end of the output if that fails.

    pip's cache holds the last build, whatever it was for.
    """
    command = *INSTALL, "--verbose", "--no-deps", *([] if cached else ["--no-cache-dir"]), LLAMA
    variables = os.environ | {"CMAKE_ARGS": f"{options} {os.environ.get('CMAKE_ARGS', '')}"}
    output: list[str] = []
    end = "\r" if sys.stdout.isatty() else "\n"
    with subprocess.Popen(
        command, stdout=PIPE, stderr=STDOUT, errors="replace", env=variables
    ) as pip:
        for line in pip.stdout or ():
            output.append(line)
            if step := re.match(r"\s*\[(\d+)/(\d+)\]", line):
                said = f"Compiling llama.cpp: {step[1]} of {step[2]}"
                print(said, end="\n" if step[1] == step[2] else end, flush=True)
    return "".join(output[-40:]) if pip.returncode else ""


def install_others(model: str | None) -> None:
    """Install all but llama.cpp, and download the model."""
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    install(*(package for package in needed if not package.startswith(LLAMA)))
    install("--no-deps", "--editable", str(ROOT))
    if model:  # if this fails, envlab tries again and says why
        run(sys.executable, "-c", DOWNLOAD, model)


def install(*arguments: str) -> None:
    """Run `pip install`, and exit with its errors if it fails."""
    if (done := run(*INSTALL, *arguments)).returncode:
        sys.exit(done.stderr)


def run(*command: str) -> subprocess.CompletedProcess[str]:
    """Run a program quietly."""
    return subprocess.run(command, stdin=DEVNULL, capture_output=True, errors="replace")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
