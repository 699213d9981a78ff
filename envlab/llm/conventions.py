"""Templates differ in how they want a chat. Sample chats show which way loses nothing."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

from envlab.core.errors import InputError, ModelError
from envlab.core.records import Action, Parameter, Tool
from envlab.llm.messages import Message, declaration, exchange, message, without_system
from envlab.llm.template import CURE, Template

TOOL = Tool("sample_tool", "A tool.", (Parameter("text"), Parameter("where")))
# Some templates treat the first or the last turn apart, or keep only the latest.
SAMPLE_STEPS = (0, 1, 20)
FILLER = "and so on " * 500  # shows whether a long text is cut short
PRINTED_PART = re.compile(r"""type["']: ?["']text["']""")


@dataclass(frozen=True)
class Conventions:
    """How a chat is given to a template. The defaults are those of transformers."""

    system_in_user: bool = False  # the instructions begin the first user message
    in_parts: tuple[str, ...] = ()  # the roles whose content is a list of parts
    empty_tools: bool = False  # a chat without tools has an empty list of them, and not none
    null_content: bool = False  # a call's content is none, and not empty
    json_arguments: bool = False  # a call's arguments are JSON text, and not a dict
    tagged_calls: bool = False  # a call is content, since the template cannot write one

    def render(
        self,
        template: Template,
        messages: list[Message],
        tools: Sequence[Tool] = (),
        *,
        think: bool = False,
        opens_reply: bool = True,
    ) -> str:
        """Return a chat as text, or raise `ModelError`."""
        declared = None
        if tools or self.empty_tools:
            declared = [declaration(tool) for tool in tools]
        return template.render(self.adapt(messages), declared, think=think, opens_reply=opens_reply)

    def adapt(self, messages: list[Message]) -> list[dict[str, Any]]:
        """Return the messages as the template gets them."""
        if self.system_in_user and messages[0]["role"] == "system":
            messages = without_system(messages)
        tool_names = {
            call["id"]: call["function"]["name"]
            for turn in messages
            for call in turn.get("tool_calls", ())
        }
        return [self._adapted(turn, tool_names) for turn in messages]

    def _adapted(self, turn: Message, tool_names: dict[str, str]) -> dict[str, Any]:
        adapted: dict[str, Any] = {**turn}
        if "reasoning_content" in turn:
            adapted["thinking"] = turn["reasoning_content"]  # gpt-oss's name for it
        if turn.get("tool_call_id") in tool_names:
            adapted["name"] = tool_names[turn["tool_call_id"]]
        if "tool_calls" in turn and self.tagged_calls:
            for call in adapted.pop("tool_calls"):
                adapted["content"] += tagged(**call["function"])
        elif "tool_calls" in turn and self.json_arguments:
            adapted["tool_calls"] = []
            for call in turn["tool_calls"]:
                arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
                function = {**call["function"], "arguments": arguments}
                adapted["tool_calls"].append({**call, "function": function})
        if "tool_calls" in adapted and self.null_content:
            adapted["content"] = turn["content"] or None
        elif turn["role"] in self.in_parts:
            adapted["content"] = [{"type": "text", "text": adapted["content"]}]
        return adapted


def tagged(name: str, arguments: object) -> str:
    """Return the call that a template such as SmolLM3's asks for, but cannot write itself."""
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


def for_chat(template: Template) -> Conventions:
    """Return the plainest conventions that keep all of a chat, or raise `InputError`."""
    samples = [_sample(steps, with_tools=False) for steps in SAMPLE_STEPS]
    faults = []
    for plain in _ways_to_give_text(("system", "user", "assistant")):
        for conventions in (plain, replace(plain, empty_tools=True)):
            fault = _fault(template, conventions, samples)
            if fault is None:
                return conventions
            faults.append(fault)
    raise InputError(f'{faults[0]} {CURE} A policy in style = "transcript" needs none.')


def for_tools(template: Template) -> Conventions | None:
    """Return the plainest conventions that keep the tools, their calls and the results."""
    samples = [_sample(steps, with_tools=True) for steps in SAMPLE_STEPS]
    for plain in _ways_to_give_text(("system", "user", "assistant", "tool")):
        if _fault(template, plain, samples[:1]):
            continue
        candidates = [
            replace(plain, json_arguments=json_arguments, null_content=null_content)
            for json_arguments, null_content in product((False, True), repeat=2)
        ]
        if "<tool_call>" in plain.render(template, samples[0].messages, [TOOL]):
            candidates.append(replace(plain, tagged_calls=True))
        for conventions in candidates:
            if _fault(template, conventions, samples) is None:
                return conventions
    return None


@dataclass(frozen=True)
class SampleChat:
    messages: list[Message]
    tools: list[Tool]
    words: dict[str, str]  # each word that the prompt must hold, and what it is a part of


def _sample(steps: int, *, with_tools: bool) -> SampleChat:
    words = {TOOL.name: "the tools"} if with_tools else {}

    def word(part_of: str) -> str:
        new = f"Sample{len(words):03}Word"
        words[new] = part_of
        return new

    def text(part_of: str) -> str:
        return f"{word(part_of)} {FILLER}\n\n{word(part_of)}"

    messages = [
        message("system", text("the instructions")),
        message("user", text("an observation")),
    ]
    for step in range(steps):
        if with_tools:
            arguments = {parameter.name: word("a call") for parameter in TOOL.parameters}
            messages += exchange(step, Action(TOOL.name, arguments), text("a tool's result"))
        else:
            messages.append(message("assistant", word("an earlier reply")))
            messages.append(message("user", text("an observation")))
    return SampleChat(messages, [TOOL] if with_tools else [], words)


def _ways_to_give_text(roles: tuple[str, ...]) -> Iterator[Conventions]:
    """Yield each way, the plainest first."""
    for system_in_user in (False, True):
        for count in range(len(roles) + 1):
            for in_parts in combinations(roles, count):
                yield Conventions(system_in_user=system_in_user, in_parts=in_parts)


def _fault(template: Template, conventions: Conventions, samples: list[SampleChat]) -> str | None:
    """Return what goes wrong with the samples, as a sentence, or None if they all survive."""
    for sample, think in product(samples, (False, True)):
        try:
            prompt = conventions.render(template, sample.messages, sample.tools, think=think)
        except ModelError as error:
            return str(error)
        if conventions.in_parts and PRINTED_PART.search(prompt):
            return "The template prints a list of parts as it is."
        lost = {part for word, part in sample.words.items() if word not in prompt}
        if lost:
            parts = " and ".join(sorted(lost))
            return f"The chat template in {template.source.origin} leaves out or cuts {parts}."
    return None
