"""The designer's language model, for the parts that ask it."""

from dataclasses import dataclass, replace

from envlab import store
from envlab.llm.model import Model, Request
from envlab.llm.reply import Reply
from envlab.loop.settings import DesignerSettings
from envlab.loop.workbench import Workbench


@dataclass(frozen=True)
class DesignerModel:
    """Shows each reply as it is written, and stores each call."""

    bench: Workbench
    iteration: int | None = None
    attempt: int | None = None

    @property
    def settings(self) -> DesignerSettings:
        return self.bench.experiment.designer

    @property
    def model(self) -> Model:
        return self.bench.models.get(self.settings)

    def complete(self, request: Request) -> Reply:
        """Return the model's reply."""
        job = self.bench.sampler.job
        watched = replace(request, on_text=job.writing, cancelled=job.cancelled)
        reply = self.model.complete(watched)
        store.designer.save_call(
            self.bench.db,
            reply,
            model=self.bench.models.digest(self.settings),
            seed=request.seed,
            iteration=self.iteration,
            attempt=self.attempt,
        )
        job.wrote(reply.raw)
        return reply
