"""The commands of a tool that takes one text, as its description lists them: `name(a, b)`."""

import re
from collections import Counter
from dataclasses import dataclass

from envlab.core.records import Action, Tool

SIGNATURE = re.compile(r"(\w+)\((\w+(?:, \w+)*)\)")


@dataclass(frozen=True)
class Signature:
    """A command that acts on one thing of the screen, and may take a text as well."""

    tool: Tool
    verb: str
    takes_text: bool

    def action(self, *arguments: str) -> Action:
        command = f"{self.verb}({', '.join(map(repr, arguments))})"
        return Action(self.tool.name, {self.tool.parameters[0].name: command})


def signatures_of(tools: list[Tool]) -> list[Signature]:
    """Return those commands whose first parameter is the one that most of them begin with."""
    found = []
    for tool in tools:
        if [parameter.type for parameter in tool.parameters] != ["string"]:
            continue
        listed = [(verb, own.split(", ")) for verb, own in SIGNATURE.findall(tool.description)]
        for target, count in Counter(own[0] for _, own in listed).most_common(1):
            found += [
                Signature(tool, verb, takes_text=len(own) == 2)
                for verb, own in listed
                if count > 1 and own[0] == target and len(own) <= 2
            ]
    return found
