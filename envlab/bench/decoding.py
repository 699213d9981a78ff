"""What envlab's own code costs for each sampled token, on a model that costs almost nothing."""

import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_lowercase
from unittest.mock import patch

from envlab.core.records import Parameter, Tool
from envlab.llm import memory, random_model
from envlab.llm.engine import Engine
from envlab.llm.library import llama
from envlab.llm.model import ModelSettings, Request
from envlab.llm.model_config import ModelConfig
from envlab.llm.truncation import Truncation
from envlab.rollout.policy import action_schema

CONTEXT = 2048
PROMPT_WORDS = 300
REPLY_TOKENS = 128
TOOLS = [
    Tool("run", "", (Parameter("command"),)),
    Tool("edit", "", (Parameter("path"), Parameter("line", "integer"), Parameter("text"))),
]
FORMS = {"text": None, "json": action_schema(TOOLS)}
TRUNCATIONS = {"": Truncation(), "_top_k": Truncation(20, 0.95), "_top_p": Truncation(top_p=0.95)}


@dataclass
class Native:
    """Counts the CPU time of `llama_decode`, and the rows of logits that it gives."""

    decode: Callable[..., int]
    seconds: float = 0.0
    rows: int = 0

    def __call__(self, context: object, batch: llama.llama_batch) -> int:
        began = time.thread_time()
        code = self.decode(context, batch)
        self.seconds += time.thread_time() - began
        self.rows += sum(batch.logits[: batch.n_tokens])
        return code


def run(
    data: Path | None,
    say: Callable[[str], None],
    sequences: int = 32,
    vocabulary: int = 150_000,
    replies: int = 2,
) -> dict[str, float]:
    """Write `replies` replies on each sequence, in each form and with each truncation.

    The headline is the slower form without truncation, as a model that names none is sampled.
    """
    figures: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        sizes = ModelConfig(  # only the head costs time
            num_hidden_layers=1,
            hidden_size=32,
            intermediate_size=32,
            num_attention_heads=1,
            vocab_size=vocabulary,
        )
        path = random_model.write(Path(folder), sizes).gguf
        # With one thread, all of llama.cpp's time is that of the thread which calls it.
        settings = ModelSettings(model=str(path), context=CONTEXT, threads=1, gpu_layers=0)
        planned = memory.plan([settings]).layouts[settings]
        layout = replace(planned, parallel=sequences, cells=8 * CONTEXT)  # as on a GPU
        with closing(Engine(settings, layout=layout)) as engine:
            engine.complete(Request("a", schema=FORMS["json"]))  # indexes the vocabulary, once
            for form, schema in FORMS.items():
                for suffix, truncation in TRUNCATIONS.items():
                    say(name := f"{form}{suffix}_ms_per_token")
                    like = Request("", schema=schema, truncation=truncation, seed=len(figures))
                    figures[name] = _milliseconds(engine, like, sequences, replies)
    return {"python_ms_per_token": max(figures[f"{f}_ms_per_token"] for f in FORMS)} | figures


def _milliseconds(engine: Engine, like: Request, sequences: int, replies: int) -> float:
    """Return the process's CPU time outside `llama_decode`, for each row of logits."""
    rng = random.Random(like.seed)
    words = ["".join(rng.choices(ascii_lowercase, k=5)) for _ in range(PROMPT_WORDS)]
    requests = [
        replace(like, prompt=f"{' '.join(words)} {n}", seed=n, max_tokens=REPLY_TOKENS)
        for n in range(sequences * replies)
    ]
    native = Native(llama.llama_decode)
    began = time.process_time()
    with patch("llama_cpp.llama_decode", native), ThreadPoolExecutor(sequences) as pool:
        list(pool.map(engine.complete, requests))
    return 1000 * (time.process_time() - began - native.seconds) / native.rows
