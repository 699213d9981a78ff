"""A check of the machine: what works here, and the cure for what does not."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

from envlab.core import cuda
from envlab.core.errors import EnvlabError, InputError
from envlab.core.text import counted
from envlab.harness.sandbox import Sandbox
from envlab.harness.stack import Stack
from envlab.llm import devices, files
from envlab.llm.memory import Memory
from envlab.llm.native import ALL_LAYERS, Weights
from envlab.recipe import planning, requirements, timing, warnings
from envlab.recipe.checkup import Checkup
from envlab.recipe.own_parts import OwnParts
from envlab.recipe.recipe import Recipe
from envlab.runtime import engine
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings, installed


def examine(model: str, data: str | None) -> Iterator[Checkup]:
    """Yield a finding for each part of the machine, and for each benchmark."""
    yield Checkup("python", True, True, f"{platform.python_version()} on {platform.machine()}")
    yield _try("sandbox", _sandbox, required=True)
    yield _try("compute", _compute)
    if find_spec("torch") and (cuda.card() or devices.gpus()):
        yield _try("torch", _torch)
    yield _try("model", partial(_model, model))
    docker, said = engine.diagnose()
    yield Checkup("docker", docker, False, said)
    for name in installed():
        if name not in ("gym", "openenv"):  # no benchmarks until a recipe names one
            yield _try(name, partial(_benchmark, name, data))


def examine_recipe(recipe: Recipe) -> Iterator[Checkup]:
    """Yield whether a recipe's tasks can be played, the plan of its memory, and a rough time."""
    yield _try("compute", _compute)
    with recipe.benchmarks() as benchmarks:
        yield (found := _try(recipe.benchmark.name, partial(_tasks, recipe, benchmarks), True))
        if found.ok:
            for line in warnings.set_aside(recipe, benchmarks, held_out=False):
                yield Checkup("task", False, False, line)
            for line in warnings.no_solutions(recipe, benchmarks):
                yield Checkup("solutions", False, False, line)
    yield from costs(recipe)


def examine_card(recipe: Recipe, gigabytes: float) -> Iterator[Checkup]:
    """Yield the plan of a recipe's memory on a card that this machine need not have."""
    yield Checkup("compute", True, False, f"a card of {gigabytes:g} GB, on paper")
    yield from planning.findings(recipe, Memory.of_card(gigabytes))


def costs(recipe: Recipe) -> Iterator[Checkup]:
    """Yield the plan of a recipe's memory, and a rough time."""
    yield from planning.findings(recipe)
    yield _try("time", partial(timing.estimate, recipe))


def _tasks(recipe: Recipe, benchmarks: Benchmarks) -> str:
    requirements.require_rigging(OwnParts(recipe).parts(recipe), benchmarks)
    requirements.require_tasks(recipe, benchmarks)
    return counted(len(recipe.training_tasks(benchmarks)), "task")


def _try(name: str, check: Callable[[], str], required: bool = False) -> Checkup:
    try:
        return Checkup(name, True, required, check())
    except EnvlabError as error:
        return Checkup(name, False, required, str(error))


def _sandbox() -> str:
    Sandbox("the sandbox", "1 + 1", False, {}, "").close()
    return "runs Contracts"


def _compute() -> str:
    if warning := devices.unused_gpu():
        raise InputError(f"{warning}.")
    gpus = [f"{gpu.name}, {gpu.free / 2**30:.0f} GB free" for gpu in devices.gpus()]
    return "; ".join(gpus) or f"CPU, {devices.cores()} cores; no GPU"


def _torch() -> str:
    from envlab.lora.hardware import Hardware

    hardware = Hardware.here(allows_cpu=False)
    return f"trains on {hardware.kind}, in {str(hardware.dtype).removeprefix('torch.')}"


def _model(name: str) -> str:
    weights = Weights(files.locate(name), ALL_LAYERS)
    weights.close()
    return f"{name} loads, with {weights.offloaded} of {weights.layers} layers on a GPU"


def _benchmark(name: str, data: str | None) -> str:
    with Benchmarks(BenchmarkSettings(name=name, data=data)) as benchmarks:
        if not (tasks := list(benchmarks.tasks(name))):
            raise InputError("Its data folder holds no task.")
        sound = (task for task in tasks if not benchmarks.broken(name, [task]))
        benchmarks.require([Stack(benchmark=name, task=next(sound, tasks[0]))])
    return f"{len(tasks)} tasks"
