"""A model's answers to prompts that have nothing to do with any benchmark."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from envlab.core.digests import digest
from envlab.core.errors import InputError
from envlab.llm import files
from envlab.llm.messages import message
from envlab.llm.model import Model, ModelSettings, Request
from envlab.llm.models import Models
from envlab.llm.reply import Reply

ANSWER_TOKENS = 32
AT_ONCE = 8  # prompts, whose answers are kept together


def answers(models: Models, role: ModelSettings, prompts: Sequence[str]) -> list[str]:
    """Return the start of a local model's likeliest answers. They are kept in the user's cache."""

    def compute(own: Sequence[str]) -> str:
        model = models.get(role)
        with ThreadPoolExecutor(model.parallel) as pool:
            return json.dumps(list(pool.map(lambda prompt: ask(model, prompt).text, own)))

    found = []
    for start in range(0, len(prompts), AT_ONCE):
        own = prompts[start : start + AT_ONCE]
        what = f"answers {digest(models.digest(role), own, ANSWER_TOKENS)}"
        found += json.loads(files.remembered(what, files.locate(role.model), partial(compute, own)))
    return found


def ask(model: Model, prompt: str, system: str = "", dictated: str | None = None) -> Reply:
    """Ask in a chat, or in plain text if the model has no template. `dictated` is only traced."""
    messages = [message("system", system)] if system else []
    request = Request(
        [*messages, message("user", prompt)],
        max_tokens=ANSWER_TOKENS,
        temperature=0,
        dictated=dictated,
        traced=dictated is not None,
    )
    try:
        return model.complete(request)
    except InputError:
        plain = f"{system}\n\nQuestion: {prompt}\nAnswer:".lstrip()
        return model.complete(replace(request, prompt=plain, stop="\n"))
