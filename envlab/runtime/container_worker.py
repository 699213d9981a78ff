"""A whole adapter in a container: the worker's protocol, with its code and data mounted."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from envlab.runtime.container import Container
from envlab.runtime.images import Image
from envlab.runtime.settings import Limits
from envlab.runtime.worker import Served

GENERAL = Path(__file__).parent  # the folder of the Dockerfile for adapters that have none
CODE = "/opt/envlab"
PACKAGES = ("envlab.core", "envlab.harness", "envlab.adapters")


class ContainerWorker(Served):
    def __init__(
        self,
        address: str,
        data: str | None,
        options: dict[str, Any],
        seconds: float,
        image: str,
        limits: Limits,
    ) -> None:
        self.seconds = seconds
        mounts = _code(address) | ({data: Path(data)} if data else {})
        command = ["env", f"PYTHONPATH={CODE}", "HOME=/tmp", "python3", "-m", "envlab.core.serve"]
        user = f"{os.getuid()}:{os.getgid()}"  # root without capabilities cannot read private files
        self.container = Container(image, command, limits, user=user, mounts=mounts)
        self.create(address, data, options)

    def ask(self, method: str, line: bytes) -> bytes:
        return self.container.ask(line, self.seconds)

    def close(self) -> None:
        self.container.close()


def default_image(address: str) -> Image:
    """Return the image of the Dockerfile beside an adapter, or else the general one."""
    if not address.endswith(".py"):
        folder = _source(address.partition(":")[0]).parent
        if (folder / "Dockerfile").is_file():
            return Image.built_in(folder)
    return Image.built_in(GENERAL)


def _code(address: str) -> dict[str, Path]:
    mounts = {f"{CODE}/{name.replace('.', '/')}": _source(name).parent for name in PACKAGES}
    if address.endswith(".py"):
        mounts[address] = Path(address)
    elif (top := address.partition(":")[0].partition(".")[0]) != "envlab":
        source = _source(top)
        source = source.parent if source.name == "__init__.py" else source
        mounts[f"{CODE}/{source.name}"] = source
    return mounts


def _source(module: str) -> Path:
    spec = find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin)
