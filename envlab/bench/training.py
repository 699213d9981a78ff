"""Imitation on a teacher's episodes, beside a plain transformers and PEFT loop in the same run."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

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
    """Make each task's update both ways in turn, with the same LoRA, precision and threads."""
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
    from envlab.lora import supervised

    ours = learner.lora(session.models, None)
    theirs = _peft_model(ours, session.recipe.train.rank)
    rate = session.recipe.imitation.learning_rate
    optimizers = ours.orthogonal_optimizer(rate), _adamw(theirs, rate)
    seconds = [0.0, 0.0]
    for number, traces in enumerate([batches[0], *batches]):
        say(f"Update {number} of {len(batches)}")
        began = time.monotonic()
        supervised.imitate(ours.model, traces)
        ours.step(optimizers[0])
        between = time.monotonic()
        _plain_update(theirs, optimizers[1], traces)
        if number:  # the first one warms up
            seconds = [seconds[0] + between - began, seconds[1] + time.monotonic() - between]
    steps = sum(map(len, batches))
    return {
        "labelled_steps": steps,
        "steps_per_s": steps / seconds[0],
        "plain_steps_per_s": steps / seconds[1],
        "speedup": seconds[1] / seconds[0],
    }


def _peft_model(ours: "LoraModel", rank: int) -> Any:
    """Return the same model with the same LoRA, as transformers and PEFT make them."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(
        ours.base.folder, dtype=ours.model.dtype, device_map=ours.device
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
