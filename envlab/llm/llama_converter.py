"""llama.cpp's own converter, from the source of this build."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from envlab.core.environment import Progress
from envlab.core.extras import missing_extra
from envlab.core.programs import run_program
from envlab.llm import drafts, llama_converter_main, llama_source, model_folder

KEPT = ("convert_hf_to_gguf.py", "conversion/", "gguf-py/", "models/templates/", "LICENSE")


def folder() -> Path:
    """Return where the converter is kept.

    It is a program, so it is installed apart from the cache, which users empty or move to make
    room for models. A copy that lies in the cache spares the download.
    """
    name = f"llama.cpp-{llama_source.VERSION}"
    cached = user_cache_path("envlab") / name
    return cached if cached.exists() else user_data_path("envlab") / name


def fetch(progress: Progress) -> None:
    """Download the converter, unless it is here. Refuse if it could not run."""
    if not all(map(find_spec, ("torch", "transformers", "sentencepiece"))):
        what = "A ready GGUF, such as owner/repo:Q4_K_M, needs no converter. llama.cpp's converter"
        raise missing_extra(what, "train")
    if folder().exists():
        return
    progress("Downloading llama.cpp's converter", 0, 0)
    with drafts.folder(folder().parent) as scratch:
        if not folder().exists():  # another process may have been first
            llama_source.unpack(scratch, KEPT).rename(folder())


def convert(source: Path, target: Path) -> None:
    """Write a folder of safetensors as a GGUF in bfloat16, whose bytes follow from its files alone.

    `target` must lie in a scratch folder.
    """
    staged = target.with_name("model")  # the converter writes the folder's name into the GGUF
    model_folder.stage(source, staged)
    command: list[str | Path] = [sys.executable, "-P", llama_converter_main.__file__, folder()]
    command += [staged, "--outtype", "bf16", "--outfile", target]
    # envlab uses no draft head, and a fine-tuned Qwen lacks the one that the converter expects.
    if re.search(rb'"qwen3_(5|next)', (source / "config.json").read_bytes()):
        command.append("--no-mtp")
    run_program(
        f"llama.cpp cannot convert {source}",
        *command,
        HF_HUB_OFFLINE="1",
        PYTHONHASHSEED="0",  # it lists the names of templates in the order of a set
    )
