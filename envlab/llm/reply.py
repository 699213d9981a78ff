"""What a model gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from envlab.core.records import Action


@dataclass(frozen=True)
class Choice:
    """A token that the model chose after `position` others."""

    position: int
    token: int
    allowed: bytes = b""  # a bit for each token that it could have sampled. A label has none
    log_probability: float = 0.0


@dataclass(frozen=True)
class Trace:
    """A prompt and its reply as tokens, for training. It is never stored."""

    tokens: Sequence[int]
    choices: list[Choice]


@dataclass(frozen=True)
class Chat:
    """The messages that a model has read, in the form that it got them, and then its reply."""

    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]  # as they were declared

    def begins_with(self, earlier: "Chat") -> bool:
        """Return whether this chat only goes on from an earlier one."""
        start = self.messages[: len(earlier.messages)]
        return start == earlier.messages and self.tools == earlier.tools


@dataclass(frozen=True)
class Reply:
    """What a model wrote, and what that cost."""

    text: str
    raw: str  # its thought included
    prompt: str  # exactly as the model read it
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0.0
    skills: tuple[int, ...] = ()  # the ids of those in the prompt
    trace: Trace | None = None
    thought: str = ""
    said: str = ""  # the text beside a server's call
    further_calls: tuple[Action, ...] = ()  # after the one in `text`
    trimmed: int = 0  # tokens that the prompt had no room for
    chat: Chat | None = None  # if it was asked for, and the prompt was a chat

    @property
    def cost(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("prompt_tokens", "reply_tokens", "seconds")}
