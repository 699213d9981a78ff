"""llama.cpp's own `llama-server` and `llama-bench`."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from envlab.core.errors import InputError
from envlab.core.programs import run_program
from envlab.llm import devices, files, llama_source, native
from envlab.llm.library import llama
from envlab.llm.model import ModelSettings

PROGRAMS = ("llama-server", "llama-bench")
LEFT_OUT = ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "USE_PREBUILT_UI", "OPENSSL")
WITHOUT_FLASH = "-fa off -ctk {} -ctv {}".format(*native.separate_cache_types())
TRIED = "-p 256 -ub 64,256 -r 2"  # batches, for the best price
LIBRARY_PATH = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"


@dataclass(frozen=True)
class Tools:
    folder: Path
    variables: dict[str, str]  # of their environment

    @classmethod
    def given(cls, folder: Path) -> "Tools":
        """Return another build's programs, with their own libraries."""
        if absent := [name for name in PROGRAMS if not (folder / name).is_file()]:
            raise InputError(f"{folder} holds no {absent[0]}.")
        return cls(folder, {})

    @classmethod
    def built(cls, say: Callable[[str], None]) -> "Tools":
        """Return those of the pinned source, which run on envlab's own libraries.

        A packaged build is made for any CPU, and may be several times slower than those.
        """
        folder = user_cache_path("envlab") / f"llama.cpp-{llama_source.VERSION}-tools"
        if not folder.exists():
            say("Compiling llama-server and llama-bench. That takes about 20 CPU-minutes, once.")
            _build(folder)
        return cls(folder, {LIBRARY_PATH: str(Path(llama.__file__).with_name("lib"))})

    def token_seconds(self, settings: ModelSettings, depth: int) -> float:
        """Return the best price of a token in a full batch, after `depth` tokens of context."""
        threads = devices.threads(settings.threads)
        model = "-m", str(files.locate(settings.model)), "-t", str(threads), "-o", "json"
        command = str(self.folder / "llama-bench"), *model, *f"{TRIED} -n 0 -d {depth}".split()
        reports = (
            run_program("llama-bench failed", *command, *attention.split(), **self.variables)
            for attention in ("-fa on", WITHOUT_FLASH)
        )
        return 1 / max(float(test["avg_ts"]) for report in reports for test in json.loads(report))


def _build(folder: Path) -> None:
    if not shutil.which("cmake"):
        raise InputError("Compiling llama-server needs CMake. Or name a build: --set tools=DIR.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        source = llama_source.unpack(Path(scratch))
        build = Path(scratch, "build")
        options = "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"
        less = (f"-DLLAMA_{name}=OFF" for name in LEFT_OUT)
        failure = "llama-server did not compile"
        jobs = f"-j{devices.cores()}"
        run_program(failure, "cmake", "-S", source, "-B", build, *options, *less)
        run_program(failure, "cmake", "--build", build, jobs, "--target", *PROGRAMS)
        (build / "bin").rename(folder)
