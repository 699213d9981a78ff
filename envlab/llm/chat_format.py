"""How a model marks its thought, its reply and a tool call, found by rendering sample chats."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile

from envlab.core.errors import ModelError
from envlab.core.records import Action, Tool
from envlab.llm import conventions
from envlab.llm.calls import Calls
from envlab.llm.conventions import Conventions
from envlab.llm.messages import Message, as_json, exchange, message
from envlab.llm.model import THINK_CLOSE, THINK_OPEN
from envlab.llm.template import MARK, Template

TOOL = conventions.TOOL
QUESTION = message("user", "Question?")
THOUGHT = "SampleThought"
ANSWER = "SampleAnswer"
ACTION = Action(TOOL.name, {"text": "SampleText", "where": "SamplePlace"})
NO_THOUGHT = re.compile(rf"\s*({THINK_OPEN})?\s*{THINK_CLOSE}\s*")


@dataclass(frozen=True)
class Thinking:
    opening: str = THINK_OPEN  # empty if the prompt has opened the thought
    closing: str = THINK_CLOSE

    @property
    def stop(self) -> str:
        """The mark with which the model ends its thought."""
        found = re.search(MARK, self.closing)
        return found[0] if found else self.closing.strip()


class ChatFormat:
    """`ends` are the texts of the tokens known to end a turn, and `controls` of all control tokens.

    Nothing is rendered until the template has kept all of some sample chats. One that cannot
    raises `InputError`.
    """

    def __init__(
        self, template: Template, ends: Collection[str], controls: Collection[str] = ()
    ) -> None:
        self.template = template
        self._ends = _any_of(ends)
        self._controls = _any_of(controls)
        self._call = lru_cache(4096)(self._call_of)
        self.cue = lru_cache(self._cue)

    def render(
        self,
        messages: list[Message],
        tools: Sequence[Tool] = (),
        *,
        think: bool = False,
        opens_reply: bool = True,
    ) -> str:
        """Return a chat as text, up to where the model's reply begins."""
        chosen = self.conventions(with_tools=bool(tools))
        return chosen.render(self.template, messages, tools, think=think, opens_reply=opens_reply)

    def conventions(self, *, with_tools: bool) -> Conventions:
        """Return how the template wants a chat."""
        if with_tools and self._tool_conventions:
            return self._tool_conventions
        return self._chat_conventions

    def opens_thought(self, think: bool, with_tools: bool) -> bool:
        """Return whether the prompt ends inside a thought. Some templates always open one."""
        cue = self.cue(think, with_tools)
        if cue.rstrip().endswith(THINK_OPEN):
            return True
        return not self.thinking.opening.strip() and cue == self.cue(True, with_tools)

    @cached_property
    def lead(self) -> str:
        """What stands before a reply of text, such as gpt-oss's channel."""
        before, found, _ = self._turn(message("assistant", ANSWER)).partition(ANSWER)
        return before if found and before.strip() else ""

    @cached_property
    def end(self) -> str | None:
        """The token that ends a reply of text. A GGUF may not know it as one that ends a turn."""
        after = self._turn(message("assistant", ANSWER)).partition(ANSWER)[2]
        found = self._ends.search(after) or self._controls.search(after)
        return found[0] if found else None

    @cached_property
    def end_of_call(self) -> str | None:
        """The token that ends a call's turn, if the template writes a known one."""
        found = self._ends.search(self._turn(exchange(0, ACTION, "")[0], [TOOL]))
        return found[0] if found else None

    @cached_property
    def thinking(self) -> Thinking:
        """The model's own marks, or else `<think>` and `</think>`."""
        samples = [(message("assistant", ANSWER), list[Tool](), self.lead + ANSWER)]
        if self.calls_tools:  # some templates show only the thought before a call
            samples.append((exchange(0, ACTION, "")[0], [TOOL], self.call(ACTION)))
        for sample, tools, reply in samples:
            turn = self._turn(sample | {"reasoning_content": THOUGHT}, tools, think=True)
            opening, _, rest = turn.partition(THOUGHT)
            closing, found, _ = rest.partition(reply)
            if found and closing.strip():
                return Thinking(opening, closing)
        empty = re.search(rf"{THINK_CLOSE}\s*\Z", self.cue(False, False))
        return Thinking(THINK_OPEN, empty[0] if empty else f"{THINK_CLOSE}\n\n")

    @cached_property
    def calls_tools(self) -> bool:
        """Whether the template shows tools, calls and results, and its call can be read back."""
        if not self._tool_conventions:
            return False
        try:
            written = self.call(ACTION)
            calls = Calls([TOOL], self.call, lambda text: [text])
            return TOOL.name in written and calls.read(written) == ACTION
        except ModelError:
            return False

    def call(self, action: Action) -> str:
        """Return a call as the model writes it, without the token that ends its turn."""
        return self._call(as_json(action))

    @cached_property
    def _chat_conventions(self) -> Conventions:
        return conventions.for_chat(self.template)

    @cached_property
    def _tool_conventions(self) -> Conventions | None:
        return conventions.for_tools(self.template)

    def _call_of(self, text: str) -> str:
        action = Action(**json.loads(text))
        if not self._tool_conventions or self._tool_conventions.tagged_calls:
            return conventions.tagged(action.name, action.kwargs)
        turn = self._turn(exchange(0, action, "")[0], [TOOL])
        if not turn:
            raise ModelError(
                f'The template cannot write a call of {action.name}. Use style = "chat".'
            )
        return self._ends.split(turn)[0].rstrip()

    def _cue(self, think: bool, with_tools: bool) -> str:
        """Return what a prompt ends with to ask for the reply. A later prompt may not repeat it."""
        tools = [TOOL] if with_tools else []
        closed = self.render([QUESTION], tools, think=think, opens_reply=False)
        return _after(closed, self.render([QUESTION], tools, think=think))

    def _turn(self, reply: Message, tools: Sequence[Tool] = (), think: bool = False) -> str:
        """Return what a reply adds to the prompt that asks for it, if the template takes it."""
        try:
            asked = self.render([QUESTION], tools, think=think)
            whole = self.render([QUESTION, reply], tools, think=think, opens_reply=False)
        except ModelError:
            return ""
        added = _after(*(text.partition(QUESTION["content"])[2] for text in (asked, whole)))
        return added[empty.end() :] if (empty := NO_THOUGHT.match(added)) else added


def _any_of(texts: Collection[str]) -> re.Pattern[str]:
    longest_first = sorted(filter(None, texts), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


def _after(start: str, text: str) -> str:
    """Return `text` without what it shares with `start`. No mark is cut in two."""
    ours, theirs = (re.findall(f"(?s){MARK}|.", whole) for whole in (text, start))
    shared = list(takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False)))
    return "".join(ours[len(shared) :])
