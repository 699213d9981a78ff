"""The calls into llama.cpp: one model, one context, many sequences."""

import ctypes
import logging
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from envlab.core.errors import InputError, ModelError
from envlab.llm.library import llama
from envlab.llm.template import TemplateSource
from envlab.llm.truncation import Truncation

Logits = NDArray[np.float32]
VERSION = llama.__version__
BATCH = 512
CPU_SLICE = 64  # tokens computed together; more attend over more of each other's rollouts
SEPARATE_SLICE = 128
SHORT_RUN = 4  # tokens. Such runs cost less together, since each slice reads all the weights
ALL_LAYERS = 999
TRUNCATIONS = ("top_k", "top_p", "min_p")
# The special tokens, by their names in a template and in a GGUF, which misspells one.
SPECIAL_TOKENS = {
    "bos_token": "bos",
    "eos_token": "eos",
    "unk_token": "unknown",
    "sep_token": "seperator",
    "pad_token": "padding",
    "mask_token": "mask",
}
CACHE_TYPES = {"f16": 1, "bf16": 30}  # ggml's names and numbers
NO_ROOM = 1  # llama_decode's answer when the cache has too few free cells
SOFT_PAUSE = 1  # omp_pause_soft
log = logging.getLogger(__name__)
_errors: deque[str] = deque(maxlen=8)
# Sums of the numbers that llama.cpp tells only in its log.
_reported: defaultdict[str, float] = defaultdict(float)
REPORTS = {
    "offloaded": r"offloaded (\d+)/\d+ layers",
    "cache": r": size = +([\d.]+) MiB \( *\d+ cells",
    "compute": r"(?<!_Host) compute buffer size = +([\d.]+) MiB",
}


class Full(Exception):
    """The batch does not fit: in the cache, or in memory."""


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    for name, pattern in REPORTS.items():
        if found := re.search(pattern, line):
            _reported[name] += float(found[1])
    if "error" in line or "failed" in line:
        _errors.append(line)
        log.warning("llama.cpp: %s", line)


@cache
def start() -> None:
    """Initialise llama.cpp, once."""
    llama.llama_log_set(_log, ctypes.c_void_p())  # its logs must never reach the screen
    llama.llama_backend_init()


def last_error() -> str:
    """Return llama.cpp's first error since a model or a context was last made."""
    return _errors[0][:300] if _errors else ""


def features() -> str:
    """Return what llama.cpp was built with, in its own words."""
    start()
    return str(llama.llama_print_system_info().decode().strip(" |"))


def _has_feature(name: str) -> bool:
    """Return whether llama.cpp was built with a feature, such as one of the CPU."""
    return f"{name} = 1".encode() in llama.llama_print_system_info()


def separate_cache_types() -> tuple[str, str]:
    """Return this CPU's fastest types of keys and of values, without flash attention.

    ggml multiplies keys in f16 one pair at a time, and those in bf16 by its matrix kernel for AVX2.
    """
    keys = "bf16" if _has_feature("AVX2") else "f16"
    values = "bf16" if _has_feature("AVX512_BF16") else "f16"
    return keys, values


def release_threads() -> None:
    """End the OpenMP workers of the calling thread, which start again when they are needed.

    Once a process has more workers than cores, even idle ones, GNU OpenMP has them sleep at each
    barrier. llama.cpp is then a third slower. torch shares the runtime.
    """
    if _has_feature("OPENMP"):
        llama.llama_cpp._lib.omp_pause_resource_all(SOFT_PAUSE)


def model_params() -> llama.llama_model_params:
    """Return llama.cpp's defaults, without its AMX kernels, which crash if GCC 12 built them."""
    params: llama.llama_model_params = llama.llama_model_default_params()
    params.use_extra_bufts = not _has_feature("AMX_INT8")
    return params


def quantise(source: Path, target: Path, quant: str) -> None:
    """Write a GGUF again, with its weights in a type such as `Q8_0`."""
    start()
    _errors.clear()
    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{quant}")
    if llama.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(params)):
        raise InputError(f"Could not quantise the model to {quant}. {last_error()}")


def quantise_rows(rows: NDArray[np.float32], kind: int) -> NDArray[np.uint8] | None:
    """Return rows in one of ggml's types, or None if that type needs an importance matrix."""
    start()
    ggml = llama.llama_cpp._lib
    ggml.ggml_quantize_requires_imatrix.restype = ctypes.c_bool
    if ggml.ggml_quantize_requires_imatrix(kind):
        return None
    rows = np.ascontiguousarray(rows)
    out = np.empty(rows.nbytes, np.uint8)
    pointers = (array.ctypes.data_as(ctypes.c_void_p) for array in (rows, out))
    first_and_shape = map(ctypes.c_int64, (0, *rows.shape))
    size = ggml.ggml_quantize_chunk(kind, *pointers, *first_and_shape, None)
    return out[:size].reshape(len(rows), -1)


@dataclass(frozen=True)
class Run:
    """Tokens to append to a sequence."""

    sequence: int
    position: int
    tokens: Sequence[int]
    logits: bool  # wanted after the last token


@dataclass(frozen=True)
class Sizes:
    """A context's bytes."""

    cache: float
    compute: float


class Weights:
    """With `simulated`, only the header is read, and a context of it allocates nothing."""

    def __init__(self, path: Path, gpu_layers: int, *, simulated: bool = False) -> None:
        start()
        _errors.clear()
        _reported.clear()
        params = model_params()
        params.n_gpu_layers = gpu_layers
        if simulated:
            params.no_alloc = True
            params.load_mode = llama.LLAMA_LOAD_MODE_NONE
        model = llama.llama_model_load_from_file(bytes(path), params)
        if not model:
            raise InputError(f"llama.cpp cannot load {path}; it may be cut short. {last_error()}")
        self.model = model
        # As llama.cpp counts them: with the output, and any block that predicts further tokens.
        self.layers = llama.llama_model_n_layer(model) + llama.llama_model_n_layer_nextn(model) + 1
        self.offloaded = int(_reported["offloaded"]) if llama.llama_supports_gpu_offload() else 0
        self.trained_context = llama.llama_model_n_ctx_train(model)
        self.recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        self.window = llama.llama_model_n_swa(model)  # 0 where all layers see all tokens
        self.rewindable = not (self.recurrent or self.window)
        top_k, top_p, min_p = (self._number(f"general.sampling.{name}") for name in TRUNCATIONS)
        self.truncation = Truncation(None if top_k is None else max(0, int(top_k)), top_p, min_p)
        self.template = TemplateSource(str(path), self._template(None), self._template(b"tool_use"))

    def special_tokens(self) -> dict[str, int]:
        """Return those that the file names. For the others, llama.cpp's own answer is a guess."""
        found = {}
        for name, key in SPECIAL_TOKENS.items():
            token = self._number(f"tokenizer.ggml.{key}_token_id")
            if token is not None:
                found[name] = int(token)
        return found

    def close(self) -> None:
        llama.llama_model_free(self.model)

    def _template(self, name: bytes | None) -> str | None:
        text = llama.llama_model_chat_template(self.model, name)
        return text.decode(errors="replace") if text else None

    def _number(self, key: str) -> float | None:
        out = ctypes.create_string_buffer(64)
        length = llama.llama_model_meta_val_str(self.model, key.encode(), out, len(out))
        return float(out.value) if length > 0 else None


class Context:
    """Sequences share the cells of a common prefix, or with `separate` each has its own cells."""

    def __init__(
        self,
        weights: Weights,
        cells: int,
        sequences: int,
        threads: int,
        *,
        separate: bool = False,
        slice_size: int | None = None,
    ) -> None:
        _errors.clear()
        _reported.clear()
        params = llama.llama_context_default_params()
        params.n_ctx = cells
        params.n_seq_max = sequences
        params.n_ubatch = slice_size or (BATCH if weights.offloaded else CPU_SLICE)
        # While it plans a later slice, llama.cpp frees cells of a window that an earlier one needs.
        params.n_batch = params.n_ubatch if weights.window else BATCH
        params.n_threads = params.n_threads_batch = threads
        params.op_offload = bool(weights.offloaded)  # or a card would compute for the CPU's model
        params.kv_unified = not separate
        params.swa_full = True  # a shared cell is never reused, so a small cache would fill
        if separate:
            params.n_ubatch = SEPARATE_SLICE
            # A CPU's flash attention is slow for fewer than 64 tokens, and most steps are shorter.
            params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
            keys, values = separate_cache_types()
            params.type_k = CACHE_TYPES[keys]
            params.type_v = CACHE_TYPES[values]
        context = llama.llama_init_from_model(weights.model, params)
        if not context:
            raise Full(last_error())
        self.context = context
        self.sequences = sequences
        self.separate = separate
        self.sizes = Sizes(_reported["cache"] * 2**20, _reported["compute"] * 2**20)
        self.recurrent = weights.recurrent
        self.window = weights.window
        self.rewindable = weights.rewindable
        self.width = llama.llama_n_batch(context)  # less than BATCH in a small context
        memory = llama.llama_get_memory(context)
        vocab = llama.llama_model_get_vocab(weights.model)
        if not (memory and vocab):
            llama.llama_free(context)
            raise Full("It is an encoder.")
        self.memory = memory
        self.size = llama.llama_vocab_n_tokens(vocab)
        self.batch = llama.llama_batch_init(BATCH, 0, 1)
        self.lora: llama.llama_adapter_lora_p | None = None

    def attach(self, weights: Weights, path: Path) -> None:
        """Apply a LoRA, which llama.cpp scales by its own alpha over its rank."""
        self.lora = llama.llama_adapter_lora_init(weights.model, bytes(path))
        if not self.lora:
            raise InputError(f"The LoRA {path} does not fit this model. {last_error()}")
        loras = (llama.llama_adapter_lora_p_ctypes * 1)(self.lora)  # type: ignore[misc]
        llama.llama_set_adapters_lora(self.context, loras, 1, (ctypes.c_float * 1)(1.0))

    def decode(self, runs: list[Run]) -> list[Logits | None]:
        """Compute one batch, and return the logits of each run that wants them.

        They are views of llama.cpp's own buffer, valid until the next batch.
        """
        batch = self.batch
        n = 0
        ends = {}
        for run in sorted(runs, key=_slice_order) if self.separate else runs:
            for offset, token in enumerate(run.tokens):
                batch.token[n] = token
                batch.pos[n] = run.position + offset
                batch.n_seq_id[n] = 1
                batch.seq_id[n][0] = run.sequence
                batch.logits[n] = False
                n += 1
            batch.logits[n - 1] = run.logits
            ends[run.sequence] = n - 1
        batch.n_tokens = n
        if code := llama.llama_decode(self.context, batch):
            if code in (NO_ROOM, -2):  # -2: a buffer could not be allocated
                raise Full
            raise ModelError(f"llama.cpp failed to decode (code {code}).")
        return [self._logits(ends[run.sequence]) if run.logits else None for run in runs]

    def cut(self, sequence: int, keep: int = 0) -> bool:
        """Drop all but the first `keep` tokens of a sequence, and return whether it can go on."""
        done = llama.llama_memory_seq_rm(self.memory, sequence, keep or -1, -1)
        return done and (self.recurrent or not keep or self.can_resume(sequence, keep))

    def can_resume(self, sequence: int, position: int) -> bool:
        """Return whether a sequence still has all that a token at `position` attends to."""
        if self.recurrent or not self.window:
            return not self.recurrent
        oldest = llama.llama_memory_seq_pos_min(self.memory, sequence)
        return bool(0 <= oldest <= max(0, position - self.window + 1))

    def share(self, source: int, target: int, count: int) -> None:
        """Let `target` use the first `count` cells of `source`, or a copy of them."""
        if self.separate:  # llama.cpp copies only whole sequences
            llama.llama_memory_seq_cp(self.memory, source, target, -1, -1)
            self.cut(target, count)
        else:
            llama.llama_memory_seq_cp(self.memory, source, target, 0, count)

    def close(self) -> None:
        llama.llama_batch_free(self.batch)
        llama.llama_free(self.context)
        if self.lora:
            llama.llama_adapter_lora_free(self.lora)

    def _logits(self, index: int) -> Logits:
        row = llama.llama_get_logits_ith(self.context, index)
        return np.ctypeslib.as_array(row, (self.size,))


def _slice_order(run: Run) -> tuple[bool, int]:
    """Join short runs and part long ones: a slice takes sequences whose numbers rise by one."""
    long = len(run.tokens) > SHORT_RUN
    return long, -run.sequence if long else run.sequence
