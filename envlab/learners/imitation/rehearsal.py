"""General prompts, on which a model is held to what it would have said with no LoRA."""

import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from envlab.llm.model import ModelSettings
from envlab.llm.models import Models
from envlab.llm.reply import Trace
from envlab.rollout import general

WITH_INSTRUCTIONS = 3  # one in so many comes after the task's instructions, as on a server


@dataclass(frozen=True)
class Rehearsed:
    """The base model's answer to a prompt. Both traces choose the same tokens."""

    original: Trace
    shown: Trace  # to the model in training


@cache
def prompts() -> list[str]:
    """Return the prompts, none of which is among the questions that measure what was kept."""
    text = files("envlab.learners.imitation").joinpath("rehearsal.txt").read_text("utf-8")
    return text.splitlines()


def rehearsed(
    models: Models, policy: ModelSettings, instructions: str, numbers: range
) -> list[Rehearsed]:
    """Return the prompts with these numbers, which go round and round."""
    if not numbers:
        return []
    base = policy.model_copy(update={"lora": None})
    every = prompts()
    whole_groups = general.AT_ONCE * math.ceil(numbers.stop / general.AT_ONCE)
    answers = general.answers(models, base, every[:whole_groups])
    model = models.get(base)
    fits = model.count(instructions) < model.context // 2

    def trace(n: int, system: str) -> Trace:
        found = general.ask(model, every[n], system, dictated=answers[n].strip()).trace
        assert found
        return found

    found = []
    for number in numbers:
        original = trace(number % len(every), "")
        shown = original
        if fits and number % WITH_INSTRUCTIONS == WITH_INSTRUCTIONS - 1:
            shown = trace(number % len(every), instructions)
        found.append(Rehearsed(original, shown))
    return found
