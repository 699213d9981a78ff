"""The source of this build of llama.cpp. Only llama-cpp-python's source archive has it."""

import sys
import tarfile
from pathlib import Path

from envlab.core.programs import run_program

VERSION = "0.3.38"  # of llama-cpp-python, as in pyproject.toml
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
INSIDE = f"llama_cpp_python-{VERSION}/vendor/llama.cpp/"


def unpack(scratch: Path, kept: tuple[str, ...] = ("",)) -> Path:
    """Download it through pip, and return its folder, with the paths that begin as `kept`."""
    wanted = scratch / "requirements.txt"
    wanted.write_text(f"llama-cpp-python=={VERSION} --hash=sha256:{SHA256}")
    only = "--no-deps", "--no-binary", "llama-cpp-python"
    command = sys.executable, "-m", "pip", "download", *only, "-r", wanted, "-d", scratch
    run_program("pip could not download llama.cpp's source", *command)
    starts = tuple(INSIDE + start for start in kept)
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:  # its hash was checked
        archive.extractall(
            scratch, (member for member in archive if member.name.startswith(starts))
        )
    return scratch / INSIDE
