"""How a trained policy must be prompted elsewhere, to read what it has read in training."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envlab import store
from envlab.core.errors import InputError
from envlab.core.records import REPLY, Tool
from envlab.core.schemas import tool_of
from envlab.harness.files import validate
from envlab.llm import files
from envlab.llm.chat_format import ChatFormat
from envlab.llm.native import Weights
from envlab.llm.template import Template, TemplateSource
from envlab.llm.vocabulary import Vocabulary
from envlab.rollout.policy import PolicySettings, form_of
from envlab.rollout.prompt import Form, preamble
from envlab.store import Reader


@dataclass(frozen=True)
class Serving:
    benchmark: str
    policy: PolicySettings
    form: Form
    words: bool  # whether an answer in words ends an episode
    system: str
    tools: list[dict[str, Any]]  # as a request declares them
    template: str | None  # the Jinja for all of its chats
    format: ChatFormat
    first_prompt: str  # of a training episode, as the model has read it

    @property
    def base_name(self) -> str:
        """The base model's name for transformers."""
        found = files.source(self.policy.model)
        return (isinstance(found, files.Preset) and found.trained_from) or self.policy.model

    @property
    def declared(self) -> list[Tool]:
        functions = [tool["function"] for tool in self.tools]
        return [tool_of(own["name"], own["description"], own["parameters"]) for own in functions]

    @property
    def metadata(self) -> dict[str, str | float]:
        """What the GGUF is to say of itself."""
        fields: dict[str, str | float] = {
            "general.name": f"{Path(self.base_name).name} on {self.benchmark}",
            "general.sampling.temp": self.policy.temperature,
        }
        if self.template:
            fields["tokenizer.chat_template"] = self.template
        return fields


@dataclass(frozen=True)
class ToolSupport:
    calls_tools: bool
    takes_tools: bool


def of_session(read: Reader) -> Serving:
    """Return that for a session's policy, or raise `InputError`."""
    recipe = read(store.meta.recipe_of_results)
    briefing = read(store.meta.BRIEFING.get)
    if not (recipe and briefing):
        raise InputError("This session has played nothing. Run `envlab eval` on it first.")
    policy = validate(PolicySettings, recipe["policy"], "The session's [policy]")
    with closing(Weights(files.locate(policy.model), 0, simulated=True)) as weights:
        source = TemplateSource.read(Path(policy.template)) if policy.template else weights.template
        vocabulary = Vocabulary(weights, source)
        support = ToolSupport(vocabulary.own_format.calls_tools, vocabulary.format.calls_tools)
        format = vocabulary.format
    replies = (REPLY,) if briefing.words else ()
    form = form_of(policy.style, replies, support)
    first_prompt = read(store.exports.first_prompt)
    system = preamble(briefing.plain, replies if form == "tools" else (), (), (), form)
    if form != "tools" and briefing.with_tools in first_prompt:
        system = briefing.with_tools
    return Serving(
        benchmark=recipe["benchmark"]["name"],
        policy=policy,
        form=form,
        words=briefing.words,
        system=system,
        tools=briefing.tools if form == "tools" else [],
        template=_jinja(format.template, with_tools=form == "tools"),
        format=format,
        first_prompt=first_prompt,
    )


def _jinja(template: Template, *, with_tools: bool) -> str | None:
    source = template.source
    return (source.tool_use if with_tools else None) or source.default
