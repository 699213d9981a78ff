"""What `runtime = "container"` means for an adapter, and which images it then needs."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from envlab.core import loading
from envlab.runtime import images
from envlab.runtime.contained import Contained
from envlab.runtime.container_worker import ContainerWorker, default_image
from envlab.runtime.images import Image
from envlab.runtime.proxy import Inline, Proxy

if TYPE_CHECKING:
    from envlab.runtime.benchmarks import Benchmark


def start(benchmark: "Benchmark", *, check: bool) -> Proxy:
    """With `check`, a missing engine or image is bad input; without, a fault in mid-run."""
    if env := _contained(benchmark):
        return Inline(env)
    address, image = benchmark.address(), _worker_image(benchmark)
    if check:
        images.require([image])
    seconds = loading.load(address).deadline
    return ContainerWorker(
        address, benchmark.folder(), benchmark.options, seconds, image.name, benchmark.limits
    )


def needed(benchmark: "Benchmark", tasks: Callable[[str], list[str]]) -> list[Image]:
    """`tasks` lists those of a benchmark. It is asked only where that takes no image."""
    if (benchmark.runtime or loading.load(benchmark.address()).runtime) != "container":
        return []
    if env := _contained(benchmark):
        return list(dict.fromkeys(map(env.image, tasks(benchmark.name))))
    return [_worker_image(benchmark)]


def _contained(benchmark: "Benchmark") -> Contained | None:
    adapter = loading.load(benchmark.address())
    if not issubclass(adapter, Contained):
        return None
    env = loading.create(adapter, benchmark.folder(), benchmark.options)
    assert isinstance(env, Contained)
    env.limits, env.image_name = benchmark.limits, benchmark.image
    return env


def _worker_image(benchmark: "Benchmark") -> Image:
    return Image(benchmark.image) if benchmark.image else default_image(benchmark.address())
