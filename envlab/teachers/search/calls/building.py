"""The calls that can be built from the tools' schemas and the values shown, likeliest first.

A cost is the negative logarithm of a chance, so the costs of a call's parts add up.
"""

import heapq
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from typing import Any

from envlab.core.groups import grouped
from envlab.core.records import REPLY, Action, Schema, Tool
from envlab.teachers._values import DONE, ShownValue, mentions, shape_of, values_in, words_of
from envlab.teachers.search.calls.experience import (
    CallExperience,
    Slot,
    shown_at,
    tool_of,
    traits_of,
)
from envlab.teachers.search.graph import Graph, Node

Ranked = list[tuple[float, Any]]  # values with their costs, the cheapest first

MOST_VALUES = 48  # for one argument
SMALL_RANGE = 24  # whole numbers, all of which are tried
PAIRED = 6  # of a list's likeliest items
FORMS = {"field": 3.0, "quoted": 6.0, "key": 0.3, "word": 0.5, "phrase": 0.03}
LIKE_AN_ID = re.compile(r"[\d@/_]|\w\.\w")
LEARNED = 30  # how much more a value weighs that is like those of all earlier wins
UNEXPECTED = 0.15  # the chance that stays for the tools which no win has called here
OMITTED = object()


@dataclass
class CallBuilder:
    """Builds the calls of one state."""

    graph: Graph
    node: Node
    experience: CallExperience

    def every(self) -> Iterator[tuple[float, Action]]:
        """Yield the calls of all tools."""
        priors = [self._prior(tool) for tool in self.graph.tools]
        streams = []
        for tool, prior in zip(self.graph.tools, priors, strict=True):
            share = self.experience.share_after(tool_of(self.node), tool.name)
            chance = (1 - UNEXPECTED) * share + UNEXPECTED * prior / sum(priors)
            streams.append(self._lazily(tool, -math.log(chance)))
        return (
            (cost, action)
            for cost, action in heapq.merge(*streams, key=lambda option: option[0])
            if action
        )

    def of_tool(self, tool: Tool) -> Iterator[tuple[float, Action]]:
        """Yield the calls of one tool."""
        fields = {parameter.name: parameter.whole_schema for parameter in tool.parameters}
        required = [parameter.name for parameter in tool.parameters if parameter.required]
        for cost, kwargs in self._objects(tool.name, fields, required):
            yield cost, Action(tool.name, kwargs)

    def _lazily(self, tool: Tool, own_cost: float) -> Iterator[tuple[float, Action | None]]:
        yield own_cost, None  # so that no value is ranked for a tool whose turn never comes
        for cost, action in self.of_tool(tool):
            yield own_cost + cost, action

    def _prior(self, tool: Tool) -> float:
        """A tool is likelier if the goal holds words of its name or of its description."""
        named = len(words_of(tool.name) & self._goal_words)
        described = len(
            {word for word in words_of(tool.description) if word[3:]} & self._goal_words
        )
        return 1 + 2 * named + described

    def _objects(
        self, tool: str, fields: dict[str, Schema], required: Sequence[str]
    ) -> Iterator[tuple[float, dict[str, Any]]]:
        columns = []
        for name, schema in fields.items():
            values = self._ranked((tool, name), schema)
            if name not in required:
                given = min(0.95, self.experience.share_given((tool, name)))
                values = [(cost - math.log(given), value) for cost, value in values]
                values = _cheapest([(-math.log(1 - given), OMITTED), *values])
            columns.append(values)
        for cost, chosen in _products(columns):
            pairs = zip(fields, chosen, strict=True)
            yield cost, {name: value for name, value in pairs if value is not OMITTED}

    def _ranked(self, slot: Slot, schema: Schema) -> Ranked:
        if kinds := schema.get("anyOf") or schema.get("oneOf"):
            return _cheapest([option for kind in kinds for option in self._ranked(slot, kind)])
        if schema.get("type") == "array":
            return self._lists(slot, schema)
        if schema.get("type") == "object":
            objects = self._objects(
                slot[0], schema.get("properties", {}), schema.get("required", ())
            )
            return list(islice(objects, MOST_VALUES))
        weights = self._weights(slot, schema)
        total = sum(weight for weight, _ in weights)
        acceptance = self.experience.acceptance
        return _cheapest(
            [(-math.log(acceptance(slot, value) * own / total), value) for own, value in weights]
        )

    def _lists(self, slot: Slot, schema: Schema) -> Ranked:
        """Return single items, a few of the likeliest, and all that were shown in one place."""
        items = self._ranked(slot, schema.get("items") or {})
        order = [shown.value for _, shown in self._shown]
        lists = [(cost, [item]) for cost, item in items]
        for size in (2, 3):
            for chosen in combinations(items[:PAIRED], size):
                values = [item for _, item in chosen]
                values.sort(key=lambda item: order.index(item) if item in order else 0)
                lists.append((sum(cost for cost, _ in chosen) / size + size - 1, values))
        costs = {json.dumps(item): cost for cost, item in items}
        for together in grouped(self._shown, lambda seen: traits_of(*seen)[0]).values():
            values = [shown.value for _, shown in together if json.dumps(shown.value) in costs]
            if len(values) > 3:
                lists.append((max(costs[json.dumps(value)] for value in values), values))
        return _cheapest(lists)

    def _weights(self, slot: Slot, schema: Schema) -> list[tuple[float, Any]]:
        """Return each value that fits a schema, with how likely it is beside the others."""
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        if schema.get("type") == "boolean":
            choices = [True, False]
        if choices:
            return [(self._of_choice(slot, choice), choice) for choice in choices]
        weights: dict[Any, float] = dict.fromkeys(self._unshown(slot, schema), 0.3)
        for by, shown in self._shown:
            if _fits(value := _converted(shown, schema), schema):
                weights[value] = max(weights.get(value, 0), self._of_shown(slot, by, shown))
        share = self.experience.share_of
        return [(own * (1 + LEARNED * share(slot, value)), value) for value, own in weights.items()]

    def _of_choice(self, slot: Slot, choice: object) -> float:
        texts = [node.tried.shown.lower() for node in self.node.line]
        is_shown = any(mentions(text, str(choice).lower()) for text in texts)
        return (1 + 4 * is_shown) * (1 + 4 * self.experience.share_of(slot, choice))

    def _of_shown(self, slot: Slot, by: str, shown: ShownValue) -> float:
        weight = FORMS[shown.form]
        text = str(shown.value)
        if shown.form != "phrase" and LIKE_AN_ID.search(text):
            weight = max(weight, 4.0)
        elif shown.label and all(word[0].isupper() for word in text.split()):  # a name
            weight = max(weight, 2.0)
        if words_of(slot[1]) & words_of(shown.label):
            weight *= 4
        if by and by == tool_of(self.node):
            weight *= 2
        weight *= 1 + min(2, len({word for word in shown.record if word[2:]} & self._goal_words))
        for trait in traits_of(by, shown):
            weight *= 1 + LEARNED * self.experience.share_with(slot, trait)
        return weight

    def _unshown(self, slot: Slot, schema: Schema) -> list[Any]:
        """Return the values that need no text to show them."""
        values: list[Any] = [*schema.get("examples", ()), schema.get("default")]
        if slot[0] == REPLY.name:
            values += [DONE, self.node.tried.shown] if self.node.parent else [DONE]
        if schema.get("type") in ("integer", "number"):
            least = math.ceil(schema.get("minimum", 0))
            most = math.floor(schema.get("maximum", least + 3))
            values += range(least, min(most, least + SMALL_RANGE) + 1)
        values += [shown.value for shown in self._in_rules]
        return [value for value in values if _fits(value, schema)]

    @cached_property
    def _shown(self) -> list[tuple[str, ShownValue]]:
        return [seen for node in self.node.line for seen in shown_at(node)]

    @cached_property
    def _in_rules(self) -> list[ShownValue]:
        """The values that stand out in the instructions and in the tools' descriptions."""
        texts = [self.graph.about.instructions]
        for tool in self.graph.tools:
            texts += [tool.description, *(parameter.description for parameter in tool.parameters)]
        return [
            shown
            for text in texts
            for shown in values_in(text)
            if shown.form == "quoted" or shape_of(shown.value) not in ("a", "Aa", "A")
        ]

    @cached_property
    def _goal_words(self) -> frozenset[str]:
        return words_of(self.graph.goal)


def _converted(shown: ShownValue, schema: Schema) -> Any:
    """Return a number of a JSON field as a text where one is wanted, and the other way round."""
    value = shown.value
    if shown.form == "field" and schema.get("type") == "string":
        return str(value)
    if shown.form != "word" and schema.get("type") == "integer" and isinstance(value, str):
        return int(value) if re.fullmatch(r"[0-9]{1,15}", value) else value
    return value


def _fits(value: Any, schema: Schema) -> bool:
    kind = schema.get("type")
    if isinstance(value, str):
        return kind not in ("integer", "number", "null") and bool(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return False
    if kind in ("string", "null") or (kind == "integer" and not isinstance(value, int)):
        return False
    return bool(schema.get("minimum", value) <= value <= schema.get("maximum", value))


def _cheapest(options: Ranked) -> Ranked:
    return sorted(options, key=lambda option: option[0])[:MOST_VALUES]


def _products(columns: list[Ranked]) -> Iterator[tuple[float, list[Any]]]:
    """Yield each way to take one value of each column, the cheapest first."""
    if not all(columns):
        return
    first = (0,) * len(columns)
    waiting = [(sum(column[0][0] for column in columns), first)]
    seen = {first}
    while waiting:
        cost, places = heapq.heappop(waiting)
        yield cost, [column[place][1] for column, place in zip(columns, places, strict=True)]
        for n, (column, place) in enumerate(zip(columns, places, strict=True)):
            following = (*places[:n], place + 1, *places[n + 1 :])
            if place + 1 < len(column) and following not in seen:
                seen.add(following)
                heapq.heappush(waiting, (cost + column[place + 1][0] - column[place][0], following))
