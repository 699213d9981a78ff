"""Text as unit vectors, from a GGUF embedding model."""

import atexit
import threading
from functools import lru_cache
from pathlib import Path

import numpy as np

from envlab.core.errors import InputError, ModelError
from envlab.llm.library import llama
from envlab.llm.model import Vector
from envlab.llm.native import Weights, last_error

TOKENS = 256  # of a text; what MiniLM was trained on


class Embedder:
    def __init__(self, path: Path) -> None:
        self.weights = Weights(path, gpu_layers=0)
        params = llama.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = TOKENS
        params.embeddings = True
        params.n_threads = 1
        params.n_threads_batch = 1
        context = llama.llama_init_from_model(self.weights.model, params)
        vocab = llama.llama_model_get_vocab(self.weights.model)
        if not (context and vocab):
            raise ModelError(f"llama.cpp cannot run {path.name}. {last_error()}")
        self.context = context
        self.vocab = vocab
        self._lock = threading.Lock()
        if llama.llama_pooling_type(context) == llama.LLAMA_POOLING_TYPE_NONE:
            self.close()
            raise InputError(f"{path.name} is not an embedding model. Change skills.embedder.")
        self.embed = lru_cache(20_000)(self._embed)
        atexit.register(self.close)

    def _embed(self, text: str) -> Vector:
        data = text[: 16 * TOKENS].encode(errors="replace")
        out = (llama.llama_token * (len(data) + 4))()
        count = llama.llama_tokenize(self.vocab, data, len(data), out, len(out), True, False)
        if count > TOKENS:
            out[TOKENS - 1] = out[count - 1]  # the closing mark stays
            count = TOKENS
        with self._lock:
            llama.llama_memory_clear(llama.llama_get_memory(self.context), True)
            if code := llama.llama_decode(self.context, llama.llama_batch_get_one(out, count)):
                raise ModelError(f"llama.cpp failed to embed a text (code {code}).")
            found = llama.llama_get_embeddings_seq(self.context, 0)
            vector = np.ctypeslib.as_array(found, (llama.llama_model_n_embd(self.weights.model),))
            return np.asarray(vector / np.linalg.norm(vector), np.float32)

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            llama.llama_free(self.context)
            self.weights.close()
