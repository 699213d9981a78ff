"""What `runtime = "container"` means for an adapter, and which images it then needs."""

from collections.abc import Callable

from envlab.core import loading
from envlab.runtime import images
from envlab.runtime.contained import Contained
from envlab.runtime.container_worker import ContainerWorker, default_image
from envlab.runtime.images import Image
from envlab.runtime.proxy import Inline, Proxy
from envlab.runtime.settings import BenchmarkSettings


def start(benchmark: BenchmarkSettings, *, check: bool) -> Proxy:
    """Start an adapter in containers. With `check`, a missing image is bad input."""
    if env := _contained(benchmark):
        return Inline(env)
    address, image = benchmark.address(), _worker_image(benchmark)
    if check:
        images.require([image])
    seconds = loading.load(address).deadline
    return ContainerWorker(
        address, benchmark.folder(), benchmark.options, seconds, image.name, benchmark.limits
    )


def needed(benchmark: BenchmarkSettings, tasks: Callable[[str], list[str]]) -> list[Image]:
    """Return the images that a benchmark needs. `tasks` is called only if it takes none."""
    if (benchmark.runtime or loading.load(benchmark.address()).runtime) != "container":
        return []
    if env := _contained(benchmark):
        return list(dict.fromkeys(map(env.image, tasks(benchmark.name))))
    return [_worker_image(benchmark)]


def _contained(benchmark: BenchmarkSettings) -> Contained | None:
    adapter = loading.load(benchmark.address())
    if not issubclass(adapter, Contained):
        return None
    env = loading.create(adapter, benchmark.folder(), benchmark.options)
    assert isinstance(env, Contained)
    env.limits, env.image_name = benchmark.limits, benchmark.image
    return env


def _worker_image(benchmark: BenchmarkSettings) -> Image:
    return Image(benchmark.image) if benchmark.image else default_image(benchmark.address())
