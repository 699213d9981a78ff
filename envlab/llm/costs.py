"""What a model needs in memory: from llama.cpp's simulation, or from a preset's sizes."""

import json
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from envlab.core.errors import InputError
from envlab.llm import devices, files, native
from envlab.llm.model_config import ModelConfig

SAMPLE_CELLS = 4096


@dataclass(frozen=True)
class Costs:
    """In bytes."""

    weights: int
    layers: int
    trained_context: int
    rewindable: bool
    recurrent: bool
    cell: float  # one token in the cache
    sequence: float  # one recurrent state
    compute: float  # buffers, without what grows with the cache
    compute_a_cell: float


def are_known(model: str) -> bool:
    """Return whether a model can be planned with no download."""
    found = files.source(model)
    return files.on_disk(model) or (isinstance(found, files.Preset) and bool(found.config))


def costs_of(model: str, gpu: bool) -> Costs:
    """Return what a model needs on a GPU or on the CPU. A file's header is read only once."""
    slice_size = native.BATCH if gpu else native.CPU_SLICE
    found = files.source(model)
    if isinstance(found, files.Preset) and found.config and not files.on_disk(model):
        return estimated(found.config, int(found.gigabytes * 1e9), slice_size)
    path = files.locate(model)
    gpu_layers = native.ALL_LAYERS if gpu else 0
    cards = [own.name for own in devices.gpus()]
    what = f"costs {native.VERSION} {slice_size} {gpu_layers} {cards}"
    simulate = partial(_simulate, path, gpu_layers, slice_size)
    return Costs(**json.loads(files.remembered(what, path, simulate)))


def estimated(config: ModelConfig, weights: int, slice_size: int) -> Costs:
    """Work out from a model's sizes what the simulation would find."""
    return Costs(
        weights=weights,
        layers=config.num_hidden_layers + 1,
        trained_context=config.max_position_embeddings,
        rewindable=not config.state_bytes,
        recurrent=bool(config.state_bytes),
        cell=config.cell_bytes,
        sequence=config.state_bytes,
        compute=4 * slice_size * (config.vocab_size + 2 * config.hidden_size),  # the logits
        compute_a_cell=2 * slice_size,  # the mask
    )


def _simulate(path: Path, gpu_layers: int, slice_size: int) -> str:
    def sizes(cells: int, sequences: int) -> native.Sizes:
        try:
            context = native.Context(weights, cells, sequences, 1, slice_size=slice_size)
        except native.Full as error:
            raise InputError(f"llama.cpp cannot run {path} as a language model. {error}") from None
        context.close()
        return context.sizes

    with closing(native.Weights(path, gpu_layers, simulated=True)) as weights:
        small = sizes(SAMPLE_CELLS, 8)
        long = sizes(9 * SAMPLE_CELLS, 8)
        wide = sizes(SAMPLE_CELLS, 16)
    growth = max(0, long.compute - small.compute) / (8 * SAMPLE_CELLS)
    found = Costs(
        weights=files.size(path),
        layers=weights.layers,
        trained_context=weights.trained_context,
        rewindable=weights.rewindable,
        recurrent=weights.recurrent,
        cell=(long.cache - small.cache) / (8 * SAMPLE_CELLS),
        sequence=(wide.cache - small.cache) / 8,
        compute=max(0, small.compute - growth * SAMPLE_CELLS),
        compute_a_cell=growth,
    )
    return json.dumps(asdict(found))
