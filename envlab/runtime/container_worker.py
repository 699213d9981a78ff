"""A whole adapter in a container: the worker's protocol, with its code and data mounted."""

import os
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from envlab.core import local_code
from envlab.core.errors import BenchmarkError
from envlab.runtime.container import Container, Manner
from envlab.runtime.images import Image
from envlab.runtime.settings import BenchmarkSettings
from envlab.runtime.worker import Served

GENERAL = Path(__file__).parent  # the folder of the Dockerfile for adapters that have none
CODE = "/opt/envlab"
PACKAGES = ("envlab.core", "envlab.harness", "envlab.adapters")
COMMAND = ["env", f"PYTHONPATH={CODE}", "HOME=/tmp", "python3", "-m", "envlab.core.inside"]
BEGINNINGS = ("reset", "from_state")


class ContainerWorker(Served):
    """Each episode gets a new container, unless the adapter declares a `clean_reset`."""

    def __init__(self, benchmark: BenchmarkSettings, image: Image, seconds: float) -> None:
        self.benchmark = benchmark
        self.image = image
        self.seconds = seconds
        self.address = benchmark.address()
        self.folder = benchmark.folder()
        self.mounts = _code(self.address)
        if self.folder:
            self.mounts[self.folder] = Path(self.folder)
        self._played = False
        self._closed = threading.Event()
        self._start()

    def call(self, method: str, *args: Any) -> Any:
        if method in BEGINNINGS:
            if self._played and not self.about.clean_reset:
                self.container.close()
                self._start()
            self._played = True
        return super().call(method, *args)

    def ask(self, method: str, line: bytes) -> bytes:
        return self.container.ask(line, self.seconds)

    def close(self) -> None:
        self._closed.set()
        self.container.close()

    def _start(self) -> None:
        user = f"{os.getuid()}:{os.getgid()}"  # root without capabilities cannot read private files
        limits = self.benchmark.limits
        self.container = Container(self.image.name, COMMAND, limits, Manner(user, self.mounts))
        if self._closed.is_set():  # by another thread, meanwhile
            self.close()
            raise BenchmarkError("The benchmark was closed.")
        self.create(self.address, self.folder, self.benchmark.options)


def default_image(address: str) -> Image:
    """Return the image of the Dockerfile beside an adapter, or else the general one."""
    if not address.endswith(".py"):
        folder = _source(address.partition(":")[0]).parent
        if (folder / "Dockerfile").is_file():
            return Image.built_in(folder)
    return Image.built_in(GENERAL)


def _code(address: str) -> dict[str, Path]:
    mounts = {f"{CODE}/{name.replace('.', '/')}": _source(name).parent for name in PACKAGES}
    mounts[f"{CODE}/envlab/__init__.py"] = _source("envlab")
    if address.endswith(".py"):
        mounts |= {str(path): path for path in local_code.adapter_files(address)}
    elif (top := address.partition(":")[0].partition(".")[0]) != "envlab":
        source = _source(top)
        source = source.parent if source.name == "__init__.py" else source
        mounts[f"{CODE}/{source.name}"] = source
    return mounts


def _source(module: str) -> Path:
    spec = find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin)
