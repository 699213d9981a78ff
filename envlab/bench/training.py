"""Imitation on a teacher's episodes, beside TRL's `SFTTrainer` and a plain PEFT loop."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from envlab.core.errors import InputError
from envlab.learners._weights import WeightLearner
from envlab.learners.imitation.traces import labelled_traces
from envlab.llm.reply import Trace
from envlab.recipe.loading import load_recipe
from envlab.rollout.job import Job
from envlab.session.session import OpenSession
from envlab.store import Arm

if TYPE_CHECKING:
    import torch

    from envlab.lora.model import LoraModel

IGNORED = -100  # transformers' label for a token that bears no loss


def run(
    data: Path | None, say: Callable[[str], None], tasks: int = 12, recipe: str = "alfworld-teach"
) -> dict[str, float]:
    """Make one update for each task in each way, with the same LoRA, precision and threads."""
    if not find_spec("trl"):
        raise InputError("This bench compares with TRL. Run `pip install trl`.")
    from envlab.bench import _trl

    changes = [f"tasks.limit={tasks}", *([f"benchmark.data={data}"] if data else [])]
    with (
        TemporaryDirectory() as folder,
        OpenSession(Path(folder, "bench.duckdb"), load_recipe(recipe, changes)) as session,
    ):
        learner = session.parts.learners[0]
        assert isinstance(learner, WeightLearner)
        say("The policy plays, and the teacher labels")
        session.run()
        arms = session.arms(Job())
        batches = [
            [trace for number in episodes for trace in labelled_traces(arms.bench.sampler, number)]
            for episodes in arms.curriculum(Arm.HARNESSED).labelled.values()
        ]
    batches = [batches[0], *batches]  # the first one warms up
    rank = session.recipe.train.rank
    rate = session.recipe.imitation.learning_rate
    with learner.lora(session.models, None) as ours:
        say("envlab")
        seconds = _timed(batches, partial(_our_update, ours, ours.orthogonal_optimizer(rate)))
        say("A plain loop")
        theirs = _peft_model(ours, rank)
        plain = _timed(batches, partial(_plain_update, theirs, _adamw(theirs, rate)))
        sequences = [_sequences(traces) for traces in batches]
        trl = _trl.least_seconds(
            partial(_peft_model, ours, rank),
            ours.model.dtype,
            ours.base.folder,
            sequences,
            rate,
            say,
        )
    steps = sum(map(len, batches[1:]))
    return {
        "labelled_steps": steps,
        "steps_per_s": steps / seconds,
        "plain_steps_per_s": steps / plain,
        "trl_steps_per_s": steps / trl,
        "speedup": plain / seconds,
        "speedup_trl": trl / seconds,
    }


def _timed(batches: list[list[Trace]], update: Callable[[list[Trace]], None]) -> float:
    update(batches[0])
    began = time.monotonic()
    for traces in batches[1:]:
        update(traces)
    return time.monotonic() - began


def _our_update(ours: "LoraModel", optimizer: "torch.optim.Optimizer", traces: list[Trace]) -> None:
    from envlab.lora import supervised

    supervised.imitate(ours.model, traces)
    ours.step(optimizer)


def _peft_model(ours: "LoraModel", rank: int) -> Any:
    """Return the same model with the same LoRA, as transformers and PEFT make them."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(
        ours.base.folder, dtype=ours.model.dtype, device_map=ours.device, use_kernels=False
    )
    config = LoraConfig(r=rank, lora_alpha=ours.alpha, target_modules=list(ours.layers))
    return get_peft_model(model, config).train()


def _adamw(model: Any, rate: float) -> "torch.optim.Optimizer":
    import torch

    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(trained, rate, fused=True)


def _plain_update(model: Any, optimizer: "torch.optim.Optimizer", traces: Sequence[Trace]) -> None:
    """Use the model's own loss on each sequence, with no padding."""
    import torch

    for sequence in (sequences := _sequences(traces)):
        tokens, labels = (torch.tensor([row], device=model.device) for row in sequence)
        loss = model(input_ids=tokens, labels=labels, use_cache=False).loss
        (loss / len(sequences)).backward()
    optimizer.step()
    optimizer.zero_grad()


def _sequences(traces: Sequence[Trace]) -> list[tuple[list[int], list[int]]]:
    """Return tokens and labels. Steps that went as labelled share one sequence."""
    found: list[tuple[list[int], list[int]]] = []
    for trace in sorted((t for t in traces if t.choices), key=lambda t: -len(t.tokens)):
        tokens = list(trace.tokens)
        start = trace.choices[0].position
        labels = next((own for longer, own in found if longer[: len(tokens)] == tokens), None)
        if labels is None:
            found.append((tokens, labels := [IGNORED] * len(tokens)))
        labels[start : len(tokens)] = tokens[start:]
    return found
