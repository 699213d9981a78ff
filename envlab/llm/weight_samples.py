"""A few values of each weight matrix, which tell a model from its fine-tunes in any quantisation.

A model passes for the sampled one if it is as near to the samples as llama.cpp's rounding of them
is. A fine-tune that changes the weights far less than its quantisation does cannot be told apart.
"""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence

import gguf
import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]
ROWS = 4
COLUMNS = 256  # a whole number of blocks in each of llama.cpp's types
# Each of these three is a ratio of mean squares.
SLACK = 1.1
WEIGHTED_SLACK = 4  # an importance matrix rounds a few columns better, and the others worse
STORAGE_ERROR = 2**-17  # of bfloat16, to which the samples may have been rounded
IMPORTANCE_MATRIX = "quantize.imatrix.file"


def take(parts: Iterable[gguf.GGUFReader]) -> str:
    """Return the samples of a model, as text."""
    samples = {
        tensor.name: base64.b64encode(_sampled(tensor).astype("<f2").tobytes()).decode()
        for tensor in _matrices(parts)
    }
    return json.dumps(samples, sort_keys=True)


def match(samples: str, parts: Sequence[gguf.GGUFReader]) -> bool:
    """Return whether a model is the sampled one, in some quantisation."""
    from envlab.llm import native

    known = json.loads(samples)
    slack = WEIGHTED_SLACK if IMPORTANCE_MATRIX in parts[0].fields else SLACK
    for tensor in _matrices(parts):
        if tensor.name not in known:
            continue
        found = _sampled(tensor)
        expected = np.frombuffer(base64.b64decode(known[tensor.name]), "<f2").astype(np.float32)
        if expected.size != found.size:
            return False
        expected = expected.reshape(found.shape)
        quantised = native.quantise_rows(expected, tensor.tensor_type)
        if quantised is None:
            continue
        rounding = _mean_square(gguf.dequantize(quantised, tensor.tensor_type) - expected)
        allowed = slack * rounding + STORAGE_ERROR * _mean_square(expected)
        if _mean_square(found - expected) > allowed:
            return False
    return True


def _matrices(parts: Iterable[gguf.GGUFReader]) -> Iterator[gguf.ReaderTensor]:
    for part in parts:
        for tensor in part.tensors:
            if tensor.name.startswith("blk.") and len(tensor.shape) == 2:
                yield tensor


def _sampled(tensor: gguf.ReaderTensor) -> Values:
    rows = np.linspace(0, len(tensor.data) - 1, ROWS).astype(int)
    return np.asarray(gguf.dequantize(tensor.data[rows], tensor.tensor_type)[:, :COLUMNS])


def _mean_square(values: Values) -> float:
    return float(np.square(values, dtype=np.float64).mean())
