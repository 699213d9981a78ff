"""llama.cpp's own converter, from the source of this build."""

import re
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from envlab.core.environment import Progress
from envlab.core.extras import missing_extra
from envlab.core.programs import run_program
from envlab.llm import llama_source

KEPT = ("convert_hf_to_gguf.py", "conversion/", "gguf-py/", "models/templates/", "LICENSE")


def folder() -> Path:
    """Return where the converter is kept."""
    return user_cache_path("envlab") / f"llama.cpp-{llama_source.VERSION}"


def fetch(progress: Progress) -> None:
    """Download the converter, unless it is here. Refuse if it could not run."""
    if not all(map(find_spec, ("torch", "transformers", "sentencepiece"))):
        what = "A ready GGUF, such as owner/repo:Q4_K_M, needs no converter. llama.cpp's converter"
        raise missing_extra(what, "train")
    with FileLock(f"{folder()}.lock"):
        if folder().exists():
            return
        progress("Downloading llama.cpp's converter", 0, 0)
        with tempfile.TemporaryDirectory(dir=folder().parent) as scratch:
            llama_source.unpack(Path(scratch), KEPT).rename(folder())


def convert(source: Path, target: Path) -> None:
    """Write a folder of safetensors as a GGUF in bfloat16."""
    script = sys.executable, str(folder() / "convert_hf_to_gguf.py")
    command: list[str | Path] = [*script, source, "--outtype", "bf16", "--outfile", target]
    # envlab uses no draft head, and a fine-tuned Qwen lacks the one that the converter expects.
    if re.search(rb'"qwen3_(5|next)', (source / "config.json").read_bytes()):
        command.append("--no-mtp")
    run_program("llama.cpp cannot convert this model", *command, HF_HUB_OFFLINE="1")
