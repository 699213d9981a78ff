"""How much general knowledge a trained model has kept, on questions that it never trains on."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from envlab.core.rate import Rate
from envlab.llm.model import ModelSettings
from envlab.llm.models import Models
from envlab.rollout.general import answers
from envlab.store import Record
from envlab.store.outside import GeneralAnswer

QUESTIONS = 100


class Retention(Record):
    """The field names are those of `--json`."""

    questions: int
    base: int  # that the model answers with no LoRA
    answered: int  # with the LoRA
    kept: int  # both ways
    share: float | None  # `kept` over `base`
    low: float
    high: float


@cache
def questions() -> dict[str, list[str]]:
    """Return the questions, each with the words of which a right answer holds one."""
    lines = files("envlab.scoring").joinpath("questions.txt").read_text("utf-8").splitlines()
    return {question: right for question, *right in (line.split(" | ") for line in lines)}


def asked(models: Models, policy: ModelSettings, lora: str, count: int) -> list[GeneralAnswer]:
    """Return the answers to the first questions, with no LoRA and with this one."""
    chosen = list(questions())[:count]
    before = answers(models, policy.model_copy(update={"lora": None}), chosen)
    models.unload()  # each has a cache of its own
    after = answers(models, policy.model_copy(update={"lora": lora}), chosen)
    return [
        GeneralAnswer(
            question=question,
            base_answer=old,
            base_right=is_right(question, old),
            answer=new,
            is_right=is_right(question, new),
        )
        for question, old, new in zip(chosen, before, after, strict=True)
    ]


def is_right(question: str, answer: str) -> bool:
    """Return whether an answer holds one of the right words, whole."""
    words = "|".join(map(re.escape, questions()[question]))
    return bool(re.search(rf"(?i)(?<!\w)({words})(?!\w)", answer))


def kept(given: Sequence[GeneralAnswer]) -> Retention:
    """Summarise the answers."""
    known = [answer for answer in given if answer.base_right]
    rate = Rate(sum(answer.is_right for answer in known), len(known))
    low, high = rate.interval
    return Retention(
        questions=len(given),
        base=rate.n,
        answered=sum(answer.is_right for answer in given),
        kept=rate.wins,
        share=rate.wins / rate.n if rate.n else None,
        low=low,
        high=high,
    )
