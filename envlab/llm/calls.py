"""Every call of some tools in a model's own syntax: as a grammar, and read back as an action."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

from envlab.core.errors import ModelError
from envlab.core.records import Action, Parameter, Tool
from envlab.llm.escapes import Escapes
from envlab.llm.notation import INTEGER, NUMBER, Notation
from envlab.llm.template import MARK

Write = Callable[[Action], str]  # a call as the model's template writes it
Split = Callable[[str], list[str | int]]  # a text as its special tokens and what lies between
SAMPLE = re.compile(r"SampleValue(\d\d)|73519(\d\d)")
QUOTES = ("'", '"', "`")
BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
EMPTY = {"string": "", "array": "[]", "object": "{}"}
MOST_OPTIONAL = 5  # beyond that, a call has none, one or all of them


@dataclass(frozen=True)
class Argument:
    """A value, and the fixed text after it."""

    parameter: Parameter
    after: str
    choices: dict[str, Any]  # by their spelling
    escapes: Escapes
    notation: Notation

    @property
    def is_structured(self) -> bool:
        return self.parameter.type in ("array", "object", "any") and not self.choices

    @property
    def is_raw_text(self) -> bool:
        """Whether it is a text that ends at the first closing mark, which has no escape."""
        if self.parameter.type != "string" or self.choices:
            return False
        return self.after[:1] not in self.escapes.spellings

    @property
    def closer(self) -> str:
        """The mark that ends a raw text."""
        found = re.match(rf"\s*(?:{MARK}|\S)", self.after)
        return found[0] if found else self.after

    @property
    def pattern(self) -> str:
        if self.choices:
            return "|".join(map(re.escape, self.choices))
        if self.is_raw_text:
            return f"(?:(?!{re.escape(self.closer)}).)*"
        if self.parameter.type == "string":
            return self.escapes.pattern
        return INTEGER if self.parameter.type == "integer" else NUMBER

    @property
    def shortest(self) -> str:
        return next(iter(self.choices), EMPTY.get(self.parameter.type, "0"))

    def read(self, text: str, start: int) -> tuple[Any, int]:
        """Return its value at `start`, and where the text after it ends, or raise `ValueError`."""
        if self.is_structured:
            value, end = self.notation.read(text, start)
            if text.startswith(self.after, end):
                return value, end + len(self.after)
        else:
            pattern = re.compile(f"({self.pattern}){re.escape(self.after)}", re.DOTALL)
            if found := pattern.match(text, start):
                return self._value(found[1]), found.end()
        raise ValueError(f"no value of {self.parameter.name}")

    def _value(self, text: str) -> Any:
        if self.choices:
            return self.choices[text]
        if self.parameter.type == "string":
            return self.escapes.read(text)
        return json.loads(text)


@dataclass(frozen=True)
class Form:
    """The calls of one tool with one set of its parameters."""

    tool: str
    opening: str
    arguments: list[Argument]

    def read(self, text: str, start: int) -> tuple[Action, int] | None:
        """Return the action of a call that begins at `start`, and where it ends."""
        if not text.startswith(self.opening, start):
            return None
        end = start + len(self.opening)
        kwargs = {}
        for argument in self.arguments:
            try:
                kwargs[argument.parameter.name], end = argument.read(text, end)
            except (ValueError, RecursionError):
                return None
        return Action(self.tool, kwargs), end

    def read_whole(self, text: str) -> Action | None:
        found = self.read(text, 0)
        return found[0] if found and found[1] == len(text) else None

    def endings(self) -> Iterator[str]:
        """Yield the shortest way on from the end of each value."""
        for n, argument in enumerate(self.arguments):
            yield argument.after + "".join(a.shortest + a.after for a in self.arguments[n + 1 :])


class Calls:
    def __init__(self, tools: Sequence[Tool], write: Write, split: Split) -> None:
        self._write = write
        self._split = split
        self._escapes = Escapes.of(lambda text: write(Action("tool", {"text": text})))
        self._notation = Notation.of(lambda value: write(Action("tool", {"value": value})))
        self.forms = [self._form(tool.name, given) for tool in tools for given in _subsets(tool)]

    @cached_property
    def grammar(self) -> str:
        """In llguidance's Lark."""
        rules: dict[str, str] = {}
        forms = [
            " ".join([self._fixed(form.opening), *(self._rule(a, rules) for a in form.arguments)])
            for form in self.forms
        ]
        if any(argument.is_structured for form in self.forms for argument in form.arguments):
            rules[""] = self._notation.rules(self._fixed)
        return "start: " + "\n  | ".join(forms) + "\n" + "\n".join(rules.values())

    def read(self, text: str) -> Action | None:
        """Return the action of a whole call."""
        return next(filter(None, (form.read_whole(text) for form in self.forms)), None)

    def find(self, text: str) -> Action | None:
        """Return the action of the first call anywhere in a text."""
        calls = [
            (opening.start(), found[0])
            for form in self.forms
            for opening in re.finditer(re.escape(form.opening), text)
            if (found := form.read(text, opening.start()))
        ]
        return min(calls, key=lambda call: call[0])[1] if calls else None

    def ending(self, text: str) -> str | None:
        """Return the shortest text that completes a call, if it stands at the end of a value."""
        endings = (
            end for form in self.forms for end in form.endings() if form.read_whole(text + end)
        )
        return min(endings, key=len, default=None)

    def _form(self, tool: str, given: list[Parameter]) -> Form:
        samples = {
            p.name: f"SampleValue{n:02}" if p.type == "string" else int(f"73519{n:02}")
            for n, p in enumerate(given)
        }
        opening, *rest = SAMPLE.split(self._write(Action(tool, samples)))
        arguments = [
            self._argument(given[int(text or number)], after)
            for text, number, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True)
        ]
        if len(arguments) != len(given):
            raise ModelError(f'The template cannot write a call of {tool}. Use style = "chat".')
        return Form(tool, opening, arguments)

    def _argument(self, parameter: Parameter, after: str) -> Argument:
        values = parameter.choices or ((True, False) if parameter.type == "boolean" else ())
        return Argument(
            parameter, after, {self._spelled(v): v for v in values}, self._escapes, self._notation
        )

    def _spelled(self, value: Any) -> str:
        if isinstance(value, str):
            return self._escapes.spell(value)
        if isinstance(value, bool) and "True" in self._write(Action("tool", {"flag": True})):
            return str(value)
        return json.dumps(value)

    def _fixed(self, text: str) -> str:
        return " ".join(
            f"<[{part}]>" if isinstance(part, int) else json.dumps(part, ensure_ascii=False)
            for part in self._split(text)
        )

    def _rule(self, argument: Argument, rules: dict[str, str]) -> str:
        """Return the grammar of an argument, and add the rules that it needs."""
        if argument.choices:
            options = (self._fixed(choice + argument.after) for choice in argument.choices)
            return f"({' | '.join(options)})"
        parameter = argument.parameter
        if argument.is_structured or BOUNDS & set(parameter.schema):
            name = f"value{len(rules)}"
            rules[name] = f"{name}: {self._notation.rule(parameter.whole_schema)}"
            return f"{name} {self._fixed(argument.after)}"
        if not argument.is_raw_text:
            # The quote belongs to the pattern, since it may also begin an escape, as in SQL.
            quote = argument.after[0] if argument.after.startswith(QUOTES) else ""
            return f"/{argument.pattern}{quote}/ {self._fixed(argument.after.removeprefix(quote))}"
        parts = self._split(argument.closer)
        text = parts[0] if isinstance(parts[0], str) else ""
        rule = (
            f"text{list(rules).index(argument.closer) if argument.closer in rules else len(rules)}"
        )
        # A special token ends the text by itself. Otherwise its first closing mark does.
        lazy = "" if isinstance(parts[-1], int) else "[lazy]"
        rules[argument.closer] = f"{rule}{lazy}: /(?s:.*)/ {self._fixed(text)}"
        return f"{rule} {self._fixed(argument.after.removeprefix(text))}"


def _subsets(tool: Tool) -> Iterator[list[Parameter]]:
    optional = [p for p in tool.parameters if not p.required]
    count = len(optional)
    for size in range(count + 1) if count <= MOST_OPTIONAL else (0, 1, count):
        for chosen in combinations(optional, size):
            yield [p for p in tool.parameters if p.required or p in chosen]
