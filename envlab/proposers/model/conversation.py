"""The designer's language model, and a conversation with it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from envlab import store
from envlab.llm.messages import Message, message
from envlab.llm.model import Model, Request, fitted
from envlab.llm.models import Models
from envlab.llm.reply import Reply
from envlab.rigger.settings import DesignerSettings
from envlab.rollout.job import Job
from envlab.rollout.templates import clip, render
from envlab.rollout.turn import seed_of

log = logging.getLogger(__name__)
MARKS = 8  # tokens around one message
SYSTEM = "You design training environments for an agent. You answer briefly."


def prompt(name: str, **values: Any) -> str:
    """Render one of the designer's templates."""
    return render("envlab.rigger.designers", name, **values)


@dataclass(frozen=True)
class DesignerModel:
    """Shows each reply as it is written, and stores each call."""

    db: store.Database
    models: Models
    settings: DesignerSettings
    job: Job
    iteration: int | None = None
    attempt: int | None = None

    @property
    def model(self) -> Model:
        return self.models.get(self.settings)

    def complete(self, request: Request) -> Reply:
        """Return the model's reply."""
        watched = replace(request, on_text=self.job.writing, cancelled=self.job.cancelled)
        reply, model = self.model.complete(watched), self.models.digest(self.settings)
        store.designer.save_call(self.db, reply, model, request.seed, self.iteration, self.attempt)
        self.job.wrote(reply.raw)
        return reply


@dataclass
class Conversation:
    """It only grows, so its start stays in the model's cache."""

    model: Model
    settings: DesignerSettings
    seed: int
    complete: Callable[[Request], Reply]  # `model`'s, with whatever watches and records it
    messages: list[Message] = field(default_factory=list)

    @property
    def room(self) -> int:
        return min(self.settings.context, self.model.context) - self.settings.think

    def fresh(self, topic: str) -> "Conversation":
        """Return an empty conversation with a seed of its own."""
        return replace(self, seed=seed_of(self.seed, topic), messages=[])

    def add(self, question: str, answer: str) -> None:
        """Append a question and its answer, without asking the model."""
        self.messages += [message("user", question), message("assistant", answer)]

    def ask(self, question: str, max_tokens: int = 64, **form: Any) -> str:
        """Ask the model, and return its answer. `form` holds more fields of the `Request`."""

        def ask(less: int) -> Reply:
            request = Request(
                self._fit(question, self.room - max_tokens - 80 - less),
                longest=self.room - max_tokens,
                think=self.settings.think,
                max_tokens=max_tokens,
                temperature=self.settings.temperature,
                truncation=self.settings.truncation,
                seed=seed_of(self.seed, len(self.messages)),
                **form,
            )
            return self.complete(request)

        reply = fitted(ask)
        self.add(question, reply.text)
        return reply.text

    def _fit(self, question: str, room: int) -> list[Message]:
        """Drops the oldest exchanges after the first, which holds the evidence; then that too."""
        count, kept = self.model.count, list(self.messages)
        room -= count(SYSTEM) + 2 * MARKS
        whole = sum(count(m["content"]) for m in kept) + count(question)
        question = clip(question, room, count)
        while sum(count(m["content"]) + MARKS for m in kept) + count(question) > room:
            del kept[slice(2, 4) if len(kept) > 2 else slice(0, 2)]
        if trimmed := whole - sum(count(m["content"]) for m in kept) - count(question):
            log.warning("The designer's prompt lost %d tokens. Raise designer.context.", trimmed)
        return [message("system", SYSTEM), *kept, message("user", question)]
