"""Installs envlab into the Python that runs this, and downloads a model while llama.cpp compiles.

The Makefile calls it, with llama.cpp's options in $CMAKE_ARGS. It needs only the standard library.
"""

import argparse
import platform
import re
import subprocess
import sys
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

ROOT = Path(__file__).resolve().parents[1]
LLAMA = "llama-cpp-python"
PIP = sys.executable, "-m", "pip"
INSTALL = *PIP, "install", "--constraint", str(ROOT / "constraints.txt")
LOAD = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).llama_backend_init()"
DOWNLOAD = "import sys; from envlab.llm.pull import download; download(sys.argv[1], print)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheels", help="the index of the makers' wheels; without it, compile")
    parser.add_argument("--nvcc", help="the CUDA compiler, if there is a card")
    parser.add_argument("--model", help="a model to download meanwhile")
    given = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        others = pool.submit(install_others, given.model)
        kind = given.wheels and fitting_wheel(given.nvcc, cpu_flags())
        if not (kind and install_wheel(f"{given.wheels}/{kind}/{LLAMA}/")):
            compile_llama(cached=not given.nvcc)
        if not others.done():
            print("Fetching the other packages" + " and the model" * bool(given.model), flush=True)
        others.result()
    install(LLAMA)  # what it depends on


def cpu_flags() -> set[str]:
    """Return the words of Linux's description of the CPU."""
    info = Path("/proc/cpuinfo")
    return set(info.read_text().split()) if info.exists() else set()


def fitting_wheel(nvcc: str | None, flags: set[str]) -> str | None:
    """Return the kind of wheel that is as fast here as a build would be, if there is one."""
    if nvcc:
        release = re.search(r"release (\d+)\.(\d+)", run(nvcc, "--version").stdout)
        return release and f"cu{release[1]}{release[2]}"
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "metal"
    return "cpu" if "avx2" in flags and not flags & {"avx512f", "avx_vnni"} else None


def install_wheel(page: str) -> bool:
    """Install the wheel that a page links to, and return whether there is one and it loads."""
    source = "--no-index", "--find-links", page, "--retries=0", "--timeout=10"
    if run(*INSTALL, "--no-deps", "--only-binary", LLAMA, *source, LLAMA).returncode:
        return False
    library = min(Path(sysconfig.get_path("platlib")).glob("llama_cpp/lib/libllama.*"), default="")
    if failed := run(sys.executable, "-c", LOAD, str(library)).returncode:
        run(*PIP, "uninstall", "--yes", LLAMA)
    return not failed


def compile_llama(cached: bool) -> None:
    """Compile and install llama.cpp. pip's cache holds the last build, whatever it was for."""
    command = *INSTALL, "--verbose", "--no-deps", *([] if cached else ["--no-cache-dir"]), LLAMA
    output, end = list[str](), "\r" if sys.stdout.isatty() else "\n"
    with subprocess.Popen(command, stdout=PIPE, stderr=STDOUT, errors="replace") as pip:
        for line in pip.stdout or ():
            output.append(line)
            if step := re.match(r"\s*\[(\d+)/(\d+)\]", line):
                said = f"Compiling llama.cpp: {step[1]} of {step[2]}"
                print(said, end="\n" if step[1] == step[2] else end, flush=True)
    if pip.returncode:
        sys.exit("".join(output[-40:]) + "Could not install llama.cpp. The reason is above.")


def install_others(model: str | None) -> None:
    """Install all but llama.cpp, and download the model."""
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    install(*(one for one in needed if not one.startswith(LLAMA)))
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
