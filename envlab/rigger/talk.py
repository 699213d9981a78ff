"""One conversation with the designer model. It only grows, so its start stays cached."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from envlab.llm.model import Message, Model, Request
from envlab.rigger.settings import DesignerSettings
from envlab.rollout.templates import clip, render
from envlab.rollout.turn import seed_of
from envlab.store.episodes import Reply

MARKS = 8  # tokens around one message
SYSTEM = "You design training environments for an agent. You answer briefly."


def prompt(name: str, **values: Any) -> str:
    return render("envlab.rigger", name, **values)


@dataclass
class Talk:
    model: Model
    settings: DesignerSettings
    seed: int
    complete: Callable[[Request], Reply]  # `model`'s, with whatever watches and records it
    messages: list[Message] = field(default_factory=list)

    @property
    def room(self) -> int:
        return min(self.settings.context, self.model.context) - self.settings.think

    def fresh(self, topic: str) -> "Talk":
        return replace(self, seed=seed_of(self.seed, topic), messages=[])

    def say(self, question: str, answer: str) -> None:
        self.messages += [
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
        ]

    def ask(self, question: str, max_tokens: int = 64, **form: Any) -> str:
        request = Request(
            self._fit(question, self.room - max_tokens - 80),
            think=self.settings.think,
            max_tokens=max_tokens,
            temperature=self.settings.temperature,
            seed=seed_of(self.seed, len(self.messages)),
            **form,
        )
        reply = self.complete(request)
        self.say(question, reply.text)
        return reply.text

    def _fit(self, question: str, room: int) -> list[Message]:
        """Drops the oldest exchanges after the first, which holds the evidence; then that too."""
        count, kept = self.model.count, list(self.messages)
        room -= count(SYSTEM) + 2 * MARKS
        question = clip(question, room, count)
        while sum(count(m["content"]) + MARKS for m in kept) + count(question) > room:
            del kept[slice(2, 4) if len(kept) > 2 else slice(0, 2)]
        asked = {"role": "user", "content": question}
        return [{"role": "system", "content": SYSTEM}, *kept, asked]
