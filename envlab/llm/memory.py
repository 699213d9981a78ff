"""A plan, made before anything is loaded, of how models and their caches fit in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from envlab.llm import devices
from envlab.llm.costs import Costs, costs_of
from envlab.llm.model import ModelSettings

USABLE = 0.92  # of the free memory. The driver and other programs need the rest
ROOMY_RAM = 0.5  # of it, for more than the least cache. Benchmarks and containers need RAM too
LATER_ROLE = 4  # the first role plays many episodes at once, so the others give up cache sooner
CONTEXTS = 4  # in a cache, if there is room
DEPTH = 1100  # tokens that a rollout holds on average, as measured on ALFWorld
ROOMY_DEPTH = 2048  # and those that a GPU's cache has for each, if there is room
STATES = 3  # recurrent ones of a rollout: at its last turn, at this one, and in its reply
CELL_BLOCK = 256  # llama.cpp rounds a cache up to these
MOST_SEQUENCES = 256  # that llama.cpp takes
CARD_OVERHEAD = 2**29  # bytes that the driver takes for a process
LONG_CONTEXT = 2048  # in a shorter one, attention is a small part of the work
SEPARATE_BYTES = 2**31  # the most that the rollouts' separate caches may take together


@dataclass(frozen=True)
class Memory:
    """Where models are loaded."""

    free: int  # bytes
    gpu: bool

    @classmethod
    def here(cls) -> "Memory":
        return cls(devices.free_memory(), bool(devices.gpus()))

    @classmethod
    def of_card(cls, gigabytes: float) -> "Memory":
        return cls(int(gigabytes * 2**30) - CARD_OVERHEAD, gpu=True)


@dataclass(frozen=True)
class Layout:
    """How one role is loaded."""

    costs: Costs
    context: int
    cells: int  # tokens in the cache
    parallel: int  # rollouts in flight. Those for which the cache has no room wait
    gpu_layers: int
    separate: bool = False  # whether each sequence has a context to itself

    @property
    def at_once(self) -> int:
        """The rollouts of the usual depth that have room, while one may fill its context."""
        return min(self.parallel, 1 + (self.cells - self.context) // min(DEPTH, self.context))

    @property
    def sequences(self) -> int:
        """Only a recurrent model's take memory. Others keep spare ones, to go back to."""
        if self.separate:
            return self.cells // self.context
        if self.costs.recurrent:
            return min(MOST_SEQUENCES, STATES * self.parallel + 4)
        if not self.costs.rewindable:
            return min(MOST_SEQUENCES, 5 * self.parallel + 4)
        spare = 3 * self.parallel if self.gpu_layers else 4
        return min(MOST_SEQUENCES, max(12, self.parallel + spare))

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

    def with_less_cache(self) -> "Layout | None":
        """Return it with a shared cache, or with an eighth less of that, down to one context."""
        if self.separate:
            return replace(self, cells=CONTEXTS * self.context, separate=False)
        if self.cells == self.context:
            return None
        cells = max(self.context, self.cells * 7 // 8 // CELL_BLOCK * CELL_BLOCK)
        less = replace(self, cells=cells)
        return replace(less, parallel=less.at_once) if self.costs.recurrent else less

    def with_fewer_layers(self) -> "Layout | None":
        return replace(self, gpu_layers=self.gpu_layers - 1) if self.gpu_layers > 1 else None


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


def plan(roles: Sequence[ModelSettings], memory: Memory | None = None) -> Plan:
    """Give up cache first, and then let the models take turns."""
    memory = memory or Memory.here()
    largest = {role: _largest(role, memory.gpu) for role in roles if not role.url}
    together = Plan(_shrunk(largest, memory), False, memory.free, memory.gpu)
    if together.fits:
        return together
    alone: dict[ModelSettings, Layout] = {}
    for role, layout in largest.items():
        alone |= _shrunk({role: layout}, memory)
    return Plan(alone, len(alone) > 1, memory.free, memory.gpu)


def layers_that_fit(layout: Layout, free: int) -> int:
    """Return the `gpu_layers` with which a layout fits on the GPUs."""
    fewer: Layout | None = layout
    while fewer and fewer.weights + fewer.cache > USABLE * free:
        fewer = fewer.with_fewer_layers()
    return fewer.gpu_layers if fewer else 0


def _largest(role: ModelSettings, gpu: bool) -> Layout:
    on_gpu = gpu and role.gpu_layers != 0
    costs = costs_of(role.model, on_gpu)
    layers = min(costs.layers, role.gpu_layers or costs.layers) if on_gpu else 0
    context = min(role.context, costs.trained_context)
    parallel = role.asked_at_once or (32 if on_gpu else 8)  # a CPU gains nothing from more
    cells = CONTEXTS * context
    if on_gpu:
        cells = max(cells, context + (parallel - 1) * min(context, ROOMY_DEPTH))
    shared = Layout(costs, context, cells, parallel, layers)
    # A CPU reads long prompts faster with a cache for each rollout, but writes long replies slower.
    separate = replace(shared, cells=(parallel + 2) * context, separate=True)
    is_faster = not on_gpu and role.short_replies and context >= LONG_CONTEXT
    is_small = separate.cache <= SEPARATE_BYTES and separate.sequences <= MOST_SEQUENCES
    return separate if is_faster and costs.rewindable and is_small else shared


def _shrunk(layouts: dict[ModelSettings, Layout], memory: Memory) -> dict[ModelSettings, Layout]:
    """Shrink the largest cache until all fit, or until none can shrink."""
    layouts = dict(layouts)
    first = next(iter(layouts), None)
    while _needed(layouts, memory.gpu) > (USABLE if memory.gpu else ROOMY_RAM) * memory.free:
        options = {role: less for role, own in layouts.items() if (less := own.with_less_cache())}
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
