"""What `runtime = "container"` means for an adapter, and which images it then needs."""

from collections.abc import Callable
from contextlib import ExitStack

from envlab.core import loading
from envlab.runtime import images
from envlab.runtime.contained import StartsContainers
from envlab.runtime.container_worker import ContainerWorker, default_image
from envlab.runtime.images import Image
from envlab.runtime.proxy import Inline, Proxy
from envlab.runtime.settings import BenchmarkSettings


def start(benchmark: BenchmarkSettings, *, check: bool) -> Proxy:
    """Start an adapter in containers. With `check`, a missing image or server is bad input."""
    if env := _contained(benchmark):
        with ExitStack() as undo:
            undo.callback(loading.close, env)
            if check:
                loading.call(env, "require", [])
            started = Inline(env)
            undo.pop_all()
        return started
    image = _worker_image(benchmark)
    if check:
        images.require([image])
    return ContainerWorker(benchmark, image, seconds=loading.load(benchmark.address()).deadline)


def judges_in_containers(env: Proxy) -> bool:
    """Return whether a running adapter's verdicts depend on containers that envlab sets up."""
    if isinstance(env, Inline):
        return isinstance(env.env, StartsContainers) and env.env.judges_in_containers
    return isinstance(env, ContainerWorker)


def images_of(env: Proxy, task: str) -> list[Image]:
    """Return the images of a task, for an adapter that `judges_in_containers`."""
    if isinstance(env, ContainerWorker):
        return [env.image]
    return list(env.call("images", lambda: [task]))


def needed(benchmark: BenchmarkSettings, tasks: Callable[[str], list[str]]) -> list[Image]:
    """Return the images that a benchmark needs. `tasks` is called only if they differ by task."""
    if (benchmark.runtime or loading.load(benchmark.address()).runtime) != "container":
        return []
    if env := _contained(benchmark):
        return env.images(lambda: tasks(benchmark.name))
    return [_worker_image(benchmark)]


def _contained(benchmark: BenchmarkSettings) -> StartsContainers | None:
    adapter = loading.load(benchmark.address())
    if not issubclass(adapter, StartsContainers):
        return None
    env = loading.create(adapter, benchmark.folder(), benchmark.options)
    assert isinstance(env, StartsContainers)
    env.limits = benchmark.limits
    env.image_name = benchmark.image
    return env


def _worker_image(benchmark: BenchmarkSettings) -> Image:
    return Image(benchmark.image) if benchmark.image else default_image(benchmark.address())
