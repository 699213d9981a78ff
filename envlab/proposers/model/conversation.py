"""A conversation with the designer's language model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from envlab.llm.messages import Message, message
from envlab.llm.model import Model, Request, fitted
from envlab.llm.reply import Reply
from envlab.loop.settings import DesignerSettings
from envlab.rollout.templates import clip, render
from envlab.rollout.turn import seed_of

log = logging.getLogger(__name__)
MARKS = 8  # tokens around one message
SPARE = 80  # tokens, for what the chat template adds
SYSTEM = "You design training environments for an agent. You answer briefly."


def prompt(name: str, **values: Any) -> str:
    """Render one of this proposer's templates."""
    return render("envlab.proposers.model", name, **values)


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

    def clip(self, text: str, tokens: int) -> str:
        """Return a text, cut to this many of the model's tokens."""
        return clip(text, tokens, self.model.count)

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
                self._fit(question, self.room - max_tokens - SPARE - less),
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
        """Drop the oldest exchanges after the first, which holds the evidence, and then that."""
        room -= self.model.count(SYSTEM) + 2 * MARKS
        kept = list(self.messages)
        whole = self._tokens(kept, question)
        question = self.clip(question, room)
        while self._tokens(kept, question) + MARKS * len(kept) > room:
            if len(kept) > 2:
                del kept[2:4]
            else:
                kept.clear()
        if trimmed := whole - self._tokens(kept, question):
            log.warning("The designer's prompt lost %d tokens. Raise designer.context.", trimmed)
        return [message("system", SYSTEM), *kept, message("user", question)]

    def _tokens(self, messages: list[Message], question: str) -> int:
        texts = [*(earlier["content"] for earlier in messages), question]
        return sum(map(self.model.count, texts))
