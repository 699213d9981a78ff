"""A baseline: the same sequences and labels through TRL's `SFTTrainer`."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset, disable_progress_bars
from transformers import AutoTokenizer, PrinterCallback
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

Labelled = tuple[list[int], list[int]]  # tokens, and their labels
# Each has one sequence in a pass, so nothing is padded, and computes nothing twice.
PLAIN: dict[str, Any] = {"max_length": None}
PACKED: dict[str, Any] = {"packing": True, "max_length": 4096}
IN_FLOAT32 = {
    "the LoRA in float32": {"bf16": False, **PLAIN},
    "packing": {"bf16": False, **PACKED},
}
IN_BFLOAT16 = {
    "the LoRA in float32": {"bf16": False, **PLAIN},
    "autocast": {"bf16": True, **PLAIN},
    "autocast and packing": {"bf16": True, **PACKED},
}


def least_seconds(
    new_model: Callable[[], Any],
    dtype: torch.dtype,
    folder: Path,
    batches: list[list[Labelled]],
    rate: float,
    say: Callable[[str], None],
) -> float:
    """Return the time of all batches but the first, at the fastest of the settings."""
    disable_progress_bars()
    times = []
    # Where the hardware lacks bfloat16, autocast emulates it, many times slower.
    tried = IN_BFLOAT16 if dtype == torch.bfloat16 else IN_FLOAT32
    for name, settings in tried.items():
        _seconds(new_model(), folder, batches[:1], rate, settings)
        times.append(_seconds(new_model(), folder, batches[1:], rate, settings))
        say(f"TRL with {name}: {times[-1]:.1f} s")
    return min(times)


def _seconds(
    model: Any, folder: Path, batches: list[list[Labelled]], rate: float, settings: dict[str, Any]
) -> float:
    rows = [{"input_ids": tokens, "labels": labels} for own in batches for tokens, labels in own]
    with TemporaryDirectory() as output:
        config = SFTConfig(
            output,
            num_train_epochs=1,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=max(1, round(len(rows) / len(batches))),
            activation_checkpointing=False,
            learning_rate=rate,
            optim="adamw_torch_fused",
            use_cpu=model.device.type == "cpu",
            logging_strategy="no",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            **settings,
        )
        tokenizer = AutoTokenizer.from_pretrained(folder)
        dataset = Dataset.from_list(rows)
        trainer = SFTTrainer(model, config, train_dataset=dataset, processing_class=tokenizer)
        trainer.remove_callback(PrinterCallback)
        began = time.monotonic()
        trainer.train()
        return time.monotonic() - began
