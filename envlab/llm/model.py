"""What the rest of envlab asks of a model."""

import json
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from envlab.core.errors import ModelError
from envlab.core.records import Action, Tool
from envlab.harness.files import Strict
from envlab.llm.messages import Message, message, retold
from envlab.llm.reply import Reply
from envlab.llm.room import Seat
from envlab.llm.server_url import ServerUrl
from envlab.llm.truncation import Truncation

Prompt = str | list[Message]  # plain text to go on with, or a chat
Vector = NDArray[np.float32]
Embed = Callable[[str], Vector]  # of length 1
THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"
REFITS = 4


class ModelSettings(Strict):
    model: str = "smollm2-360m"
    """A preset, a hub name, a `.gguf` file or a folder. With `url`, the server's name for it."""
    lora: str | None = None
    """A LoRA for that model, as a GGUF or as PEFT's folder."""
    template: str | None = None
    """A `.jinja` file that replaces the model's chat template."""
    context: int = Field(4096, ge=256)
    """The tokens of one prompt and its reply."""
    threads: int | None = Field(None, ge=1)
    """The CPU threads. By default, they are chosen for the machine."""
    gpu_layers: int | None = Field(None, ge=0)
    """The layers on the GPU. By default all, and 0 chooses the CPU."""
    url: ServerUrl | None = None
    """The address of a server that runs the model."""
    api_key_env: str | None = None
    """The environment variable that holds that server's key."""
    timeout: float = Field(300, gt=0)
    """The seconds that a server's answer, or a program's next call, may take."""
    top_k: int | None = Field(None, ge=0)
    """Samples among so many tokens. By default, as the model's maker has set it."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Samples among tokens of this total probability, with the same default."""
    min_p: float | None = Field(None, ge=0, le=1)
    """Leaves out tokens below this share of the likeliest, with the same default."""

    @property
    def truncation(self) -> Truncation:
        return Truncation(self.top_k, self.top_p, self.min_p)

    @property
    def short_replies(self) -> bool:
        """Whether the role reads far more tokens than it writes."""
        return False

    @property
    def asked_at_once(self) -> int | None:
        """The requests in flight, if the user has chosen their number."""
        return None

    @model_validator(mode="after")
    def _files_are_local(self) -> Self:
        if self.lora and self.url:
            raise ValueError("lora does not go with url: give the LoRA to the server")
        if self.template and self.url:
            raise ValueError("template does not go with url: give the template to the server")
        return self


class Overflow(ModelError):
    """A prompt has about `excess` tokens too many."""

    def __init__(self, excess: int, said: str = "") -> None:
        super().__init__(said or f"The prompt is {excess} tokens too long. Raise `context`.")
        self.excess = excess


@dataclass(frozen=True)
class Request:
    """The reply is one of `choices`, or JSON that fits `schema`, or else free text.

    With `tools`, the model writes its own kind of call, and the reply is that action as JSON.
    """

    prompt: Prompt
    choices: tuple[str, ...] = ()
    schema: dict[str, Any] | None = None
    tools: tuple[Tool, ...] = ()
    words: bool = False  # whether it may answer in words instead, which is the action `reply`
    constrained: bool = True  # if not, it writes freely. Without `tools`, the reply is that text
    withheld: Collection[str] = ()  # tools that stay declared, so that the prompt stays cached
    longest: int | None = None  # tokens in the prompt, past which it is an `Overflow`
    opening: str = ""  # free text starts with this
    stop: str | None = None  # free text ends before this
    begins: bool = True  # False for a later turn of an episode
    think: int = 0  # free tokens before the reply
    max_tokens: int = 256
    temperature: float = 0.7
    truncation: Truncation = field(default_factory=Truncation)
    seed: int = 0
    traced: bool = False  # whether the reply carries its trace
    keeps_chat: bool = False  # whether it carries its chat
    dictated: str | None = None  # the reply, when only its trace is wanted
    on_text: Callable[[str], None] | None = None  # sees the reply as it grows; may raise Cancelled
    cancelled: threading.Event = field(default_factory=threading.Event)  # ends a wait for a server
    seat: Seat | None = None  # of its rollout, which waits while the cache has no room

    def answered(self, text: str, thought: str) -> list[Message]:
        """Return the chat with a reply at its end, as a later turn repeats it."""
        assert not isinstance(self.prompt, str)
        if not self.tools:
            return [*self.prompt, message("assistant", text)]
        earlier_calls = sum("tool_calls" in turn for turn in self.prompt)
        call, _ = retold(earlier_calls, Action(**json.loads(text)), "", thought, words=self.words)
        return [*self.prompt, call]


class ToolUser(Protocol):
    @property
    def calls_tools(self) -> bool:
        """Whether its template has a form for tool calls."""

    @property
    def takes_tools(self) -> bool:
        """Whether it can be given tools, if need be in a form that envlab adds to its template."""


class Model(ToolUser, Protocol):
    """Safe to call from many threads, which is how rollouts are batched."""

    context: int
    device: str  # for people: "CPU, 2 threads"
    parallel: int  # requests worth having in flight

    @property
    def tokens(self) -> int:
        """Computed so far."""

    def count(self, text: str) -> int:
        """Return the number of tokens in a text."""

    def complete(self, request: Request) -> Reply:
        """Return the reply to a request, or raise `ModelError`."""

    def close(self) -> None: ...


def fitted(ask: Callable[[int], Reply]) -> Reply:
    """Return `ask(0)`. While its prompt overflows, ask again with the tokens to leave out.

    Only the model knows what its template adds, and a server's counts may be estimates.
    """
    less = 0
    for _ in range(REFITS):
        try:
            return ask(less)
        except Overflow as overflow:
            less += overflow.excess + less // 2
    return ask(less)
