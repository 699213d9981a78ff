"""The updates that lead from one LoRA to the next. They can be stopped and resumed."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from envlab import store
from envlab.core.errors import Cancelled
from envlab.learners.imitation.batches import Batch
from envlab.learners.imitation.rehearsal import Rehearsed
from envlab.llm.reply import Trace
from envlab.lora import supervised
from envlab.lora.model import LoraModel
from envlab.rollout.job import Job
from envlab.store import Arm, Database
from envlab.store.imitations import Update

WARM_UP = 2  # updates
COOL_DOWN = 0.3  # of the updates, in which the rate falls to zero
SAVE_SECONDS = 60
REHEARSAL_WEIGHT = 0.25  # against a task. With more, its gradient drowns that of a decision


@dataclass
class Fitting:
    db: Database
    job: Job
    arm: Arm | None  # None for the start that all arms share
    round: int
    folder: Path
    lora: LoraModel
    learning_rate: float
    batches: list[Batch]
    traces: dict[int, list[Trace]]  # by episode
    rehearsals: list[list[Rehearsed]]  # one list for each update

    def run(self) -> None:
        """Go on from the last checkpoint. Write the LoRA at the end, and also when stopped."""
        total = len(self.batches)
        optimizer = self.lora.orthogonal_optimizer(self.learning_rate)
        done = store.imitations.steps_done(self.db, self.folder.name)
        if self._checkpoint(done).is_dir():
            self.lora.load_checkpoint(self._checkpoint(done), optimizer)
        else:
            store.imitations.forget(self.db, self.folder.name)
            done = 0
        peak = optimizer.defaults["lr"]
        unsaved: list[Update] = []
        for step in range(done + 1, total + 1):
            try:
                self.job.count(f"{self.arm or 'start'}: {{}} updates", step - 1, total)
            except Cancelled:
                if unsaved:
                    self._save(optimizer, unsaved)
                if step > 1:
                    self.lora.save(self.folder / f"imitation-{step - 1}.gguf")
                raise
            optimizer.param_groups[0]["lr"] = peak * _schedule(step, total)
            unsaved.append(self._update(optimizer, step))
            if step == total or sum(update.seconds for update in unsaved) > SAVE_SECONDS:
                self._save(optimizer, unsaved)
                unsaved = []
        self.lora.save(self.folder / f"imitation-{total}.gguf")
        shutil.rmtree(self._checkpoint(total))

    def _update(self, optimizer: torch.optim.Optimizer, step: int) -> Update:
        began = time.monotonic()
        traces = (trace for episode in self.batches[step - 1] for trace in self.traces[episode])
        # The state at which a teacher takes over has a label in both of their episodes.
        labels = list({tuple(trace.tokens): trace for trace in traces}.values())
        losses = self.lora.fitted(lambda: self._add_gradients(labels, self.rehearsals[step - 1]))
        self.lora.step(optimizer)
        tokens = sum(len(trace.choices) for trace in labels)
        return Update(
            step=step,
            labels=len(labels),
            loss=sum(losses) / max(1, tokens),
            seconds=time.monotonic() - began,
        )

    def _add_gradients(self, labels: list[Trace], rehearsed: list[Rehearsed]) -> list[float]:
        lora = self.lora
        losses = supervised.imitate(lora.model, labels, lora.pass_size)
        if rehearsed:
            original = lora.original_states([own.original for own in rehearsed])
            shown = [own.shown for own in rehearsed]
            supervised.rehearse(lora.model, shown, original, REHEARSAL_WEIGHT, lora.pass_size)
        return losses

    def _save(self, optimizer: torch.optim.Optimizer, updates: list[Update]) -> None:
        with self.lora.checkpoint(self._checkpoint(updates[-1].step), optimizer):
            store.imitations.save(self.db, self.folder.name, self.arm, self.round, updates)

    def _checkpoint(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"


def _schedule(step: int, total: int) -> float:
    left = 1 - (step - 1) / total
    return min(1, step / WARM_UP) * min(1, left / COOL_DOWN)
