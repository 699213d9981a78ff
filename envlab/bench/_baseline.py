"""What the baselines share: a request as one or two plain completions."""

import json
from abc import ABC, abstractmethod

from envlab.llm.model import THINK_CLOSE, THINK_OPEN, Request
from envlab.llm.reply import Reply

UNTRUNCATED = {"top_k": 0, "top_p": 1.0, "min_p": 0.0}
ACTION_TOKENS = 64


class Baseline(ABC):
    """A model that thinks for as long as the engine does, and chooses through a grammar."""

    device = "baseline"
    tokens = 0
    calls_tools = False
    takes_tools = False

    def complete(self, request: Request) -> Reply:
        prompt = str(request.prompt)
        if request.think:
            prompt += f" {THINK_OPEN}"
            prompt += self.thought(prompt, request) + THINK_CLOSE
        options = " | ".join(json.dumps(f" {choice}\n") for choice in request.choices)
        text = self.action(prompt, request, f"root ::= {options}").strip()
        return Reply(text, text, prompt)

    @abstractmethod
    def thought(self, prompt: str, request: Request) -> str:
        """Return `request.think` free tokens."""

    @abstractmethod
    def action(self, prompt: str, request: Request, grammar: str) -> str:
        """Return a line of the grammar."""
