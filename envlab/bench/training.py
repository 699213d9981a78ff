"""Imitation on a teacher's episodes, beside a plain transformers and PEFT loop in the same run."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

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
    ours, theirs = (learner.lora(session.models, None) for _ in range(2))
    rate = session.recipe.imitation.learning_rate
    optimizers = ours.optimizer(rate), theirs.optimizer(rate)
    seconds = [0.0, 0.0]
    for number, traces in enumerate([batches[0], *batches]):
        say(f"Update {number} of {len(batches)}")
        began = time.monotonic()
        ours.imitate(optimizers[0], traces)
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


def _plain_update(
    lora: "LoraModel", optimizer: "torch.optim.Optimizer", traces: Sequence[Trace]
) -> None:
    """Use the model's own loss on each sequence, with no padding."""
    import torch

    for sequence in (sequences := _sequences(traces)):
        tokens, labels = (torch.tensor([row], device=lora.model.device) for row in sequence)
        loss = lora.peft(input_ids=tokens, labels=labels, use_cache=False).loss
        (loss / len(sequences)).backward()
    lora.step(optimizer)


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
