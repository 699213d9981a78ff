"""What a server offers beyond OpenAI's API. Others may refuse these fields and paths."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Dialect:
    thinking_off: dict[str, Any] = field(default_factory=dict)
    thinking_on: dict[str, Any] | None = None  # None if it may not part a thought from the reply
    thought_fields: tuple[str, ...] = ("reasoning_content",)  # where it reads an earlier thought
    tokenize: str | None = None  # the field of a text sent to /tokenize
    parallel: int = 16  # requests that it works on at once, unless it tells


def _template_switch(on: bool) -> dict[str, Any]:
    return {"chat_template_kwargs": {"enable_thinking": on}}


LLAMA_CPP = Dialect(
    thinking_off=_template_switch(False),
    thinking_on=_template_switch(True),
    tokenize="content",
)
VLLM = Dialect(
    thinking_off=_template_switch(False),
    thinking_on=_template_switch(True),
    thought_fields=("reasoning", "reasoning_content"),  # it has renamed the field
    tokenize="prompt",
)
OLLAMA = Dialect(
    thinking_off={"reasoning_effort": "none"},
    thinking_on={},
    thought_fields=("reasoning",),
    parallel=1,
)
LM_STUDIO = Dialect(thinking_on={})

# By the owner that /models states. Ollama states a model's namespace, of which `library` is one.
BY_OWNER = {"llamacpp": LLAMA_CPP, "vllm": VLLM, "library": OLLAMA, "organization_owner": LM_STUDIO}
