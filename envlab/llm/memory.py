"""A plan, made before anything is loaded, of how models and their caches fit in memory."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from envlab.core.errors import InputError
from envlab.llm import devices, files, native
from envlab.llm.model import ModelSettings

USABLE = 0.92  # of the free memory. The driver and other programs need the rest
ROOMY_RAM = 0.5  # of it, for more than the least cache. Benchmarks and containers need RAM too
LATER_ROLE = 4  # the first role plays many episodes at once, so the others give up cache sooner
SAMPLE_CELLS = 4096
CPU_CONTEXTS = 4
LONG_CONTEXT = 2048  # in a shorter one, attention is a small part of the work
SEPARATE_BYTES = 2**31  # the most that the rollouts' separate caches may take together


@dataclass(frozen=True)
class Costs:
    """A model's needs in bytes, from llama.cpp's own simulation of loading it."""

    weights: int
    layers: int
    trained_context: int
    rewindable: bool
    recurrent: bool
    cell: float  # one token in the cache
    sequence: float  # one recurrent state
    compute: float  # buffers, without what grows with the cache
    compute_a_cell: float


@dataclass(frozen=True)
class Layout:
    """How one role is loaded."""

    costs: Costs
    context: int
    contexts: int  # in the cache
    parallel: int  # rollouts that the cache can serve without computing them again
    gpu_layers: int
    separate: bool = False  # whether each sequence has one of the contexts to itself

    @property
    def cells(self) -> int:
        return self.contexts * self.context

    @property
    def sequences(self) -> int:
        """With checkpoints, a rollout holds its reply, its turn, and some earlier turns."""
        if self.separate:
            return self.contexts
        if not self.costs.rewindable:
            return 5 * self.parallel + 4
        return max(12, 4 * self.parallel if self.gpu_layers else self.parallel + 4)

    @property
    def weights(self) -> float:
        return self.costs.weights * self._share

    @property
    def cache(self) -> float:
        """With the buffers for computing."""
        costs = self.costs
        held = costs.cell * self.cells + costs.sequence * self.sequences
        return held * self._share + costs.compute + costs.compute_a_cell * self.cells

    @property
    def _share(self) -> float:
        return self.gpu_layers / self.costs.layers if self.gpu_layers else 1

    def smaller(self) -> "Layout | None":
        """Return the next smaller layout: a shared cache, half of it, and then fewer GPU layers."""
        if self.separate:
            return replace(self, contexts=CPU_CONTEXTS, separate=False)
        if self.contexts > 1:
            return replace(self, contexts=self.contexts // 2, parallel=self.contexts // 2)
        fewer = self.gpu_layers - max(1, self.costs.layers // 16)
        return replace(self, gpu_layers=max(0, fewer)) if self.gpu_layers else None


@dataclass(frozen=True)
class Plan:
    layouts: dict[ModelSettings, Layout]
    swaps: bool  # whether the models take turns, since they do not fit together
    free: int
    gpu: bool

    @property
    def needed(self) -> float:
        """The most bytes at any time."""
        if self.swaps:
            return max(_needed({role: layout}, self.gpu) for role, layout in self.layouts.items())
        return _needed(self.layouts, self.gpu)

    @property
    def fits(self) -> bool:
        return self.needed <= USABLE * self.free


def plan(roles: Sequence[ModelSettings]) -> Plan:
    """Give up cache first, then let the models take turns, and only then move layers to the CPU."""
    gpu = bool(devices.gpus())
    free = devices.free_memory()
    largest = {role: _largest(role, gpu) for role in roles if not role.url}
    shrunk = _shrunk(largest, gpu, free, lambda layout: layout.contexts > 1)
    together = Plan(shrunk, False, free, gpu)
    if together.fits:
        return together
    alone: dict[ModelSettings, Layout] = {}
    for role, layout in largest.items():
        alone |= _shrunk({role: layout}, gpu, free, lambda layout: True)
    return Plan(alone, len(alone) > 1, free, gpu)


def costs(path: Path) -> Costs:
    """Return what a model needs. It is read from the file's header, once."""
    what = f"costs {native.VERSION} {[gpu.name for gpu in devices.gpus()]}"
    return Costs(**json.loads(files.remembered(what, path, partial(_simulate, path))))


def _largest(role: ModelSettings, gpu: bool) -> Layout:
    own = costs(files.locate(role.model))
    layers = min(own.layers, own.layers if role.gpu_layers is None else role.gpu_layers) * gpu
    parallel = 32 if layers and not own.recurrent else 8  # a CPU gains nothing from more
    contexts = 8 if layers else CPU_CONTEXTS
    shared = Layout(own, min(role.context, own.trained_context), contexts, parallel, layers)
    # A CPU reads long prompts faster with a cache for each rollout, but writes long replies slower.
    separate = replace(shared, contexts=parallel + 2, separate=True)
    faster = not layers and role.short_replies and shared.context >= LONG_CONTEXT
    return separate if faster and own.rewindable and separate.cache <= SEPARATE_BYTES else shared


def _shrunk(
    layouts: dict[ModelSettings, Layout], gpu: bool, free: int, may: Callable[[Layout], bool]
) -> dict[ModelSettings, Layout]:
    """Shrink the largest cache until all fit, or until none may shrink."""
    layouts = dict(layouts)
    first = next(iter(layouts), None)
    while _needed(layouts, gpu) > (USABLE if gpu else ROOMY_RAM) * free:
        options = {
            r: less for r, layout in layouts.items() if may(layout) and (less := layout.smaller())
        }
        if not options:
            break
        role = max(options, key=lambda r: layouts[r].cache * (1 if r is first else LATER_ROLE))
        layouts[role] = options[role]
    return layouts


def _needed(layouts: dict[ModelSettings, Layout], gpu: bool) -> float:
    """Return the bytes on the GPUs, or else in RAM. Roles share the weights of one file."""
    counted = {role: layout for role, layout in layouts.items() if layout.gpu_layers or not gpu}
    weights = {role.model: layout.weights for role, layout in counted.items()}
    return sum(weights.values()) + sum(layout.cache for layout in counted.values())


def _simulate(path: Path) -> str:
    def sizes(cells: int, sequences: int) -> native.Sizes:
        try:
            with closing(native.Context(weights, cells, sequences, 1)) as context:
                return context.sizes
        except native.Full as error:
            raise InputError(f"llama.cpp cannot run {path} as a language model. {error}") from None

    with closing(native.Weights(path, native.ALL_LAYERS, simulated=True)) as weights:
        small = sizes(SAMPLE_CELLS, 8)
        long = sizes(9 * SAMPLE_CELLS, 8)
        wide = sizes(SAMPLE_CELLS, 16)
    growth = max(0, long.compute - small.compute) / (8 * SAMPLE_CELLS)
    found = Costs(
        files.size(path),
        weights.layers,
        weights.trained_context,
        weights.rewindable,
        weights.recurrent,
        cell=(long.cache - small.cache) / (8 * SAMPLE_CELLS),
        sequence=(wide.cache - small.cache) / 8,
        compute=max(0, small.compute - growth * SAMPLE_CELLS),
        compute_a_cell=growth,
    )
    return json.dumps(asdict(found))
