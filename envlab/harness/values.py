"""The values that an action names, and the words of a text."""

import re

from envlab.core.records import REPLY, Action

WORD = re.compile(r"\w+")
# An id, an address, or a word with the number that follows it, as in `cup 2`.
NAME = re.compile(r"\w+(?:[@.+-]\w+)*(?: \d+\b)?")
QUOTED = re.compile(r"'([^']+)'")


def words_of(*texts: str) -> set[str]:
    """Return the words of some texts."""
    return {word for text in texts for word in WORD.findall(text)}


def values_of(action: Action) -> list[str]:
    """Return a call's texts, or else the names that follow a command's verb."""
    if action.name == REPLY.name:
        return []
    if action.name != "do":
        return [value for value in action.kwargs.values() if isinstance(value, str) and value]
    command = str(action)
    names = NAME.findall(command.partition(" ")[2])
    return QUOTED.findall(command) or [name for name in names if " " in name] or names


def renamed(action: Action, old: str, new: str) -> Action:
    """Return an action with one name in place of another."""
    whole = re.compile(rf"(?<!\w){re.escape(old)}(?!\w)")
    kwargs = {
        name: whole.sub(lambda _: new, value) if isinstance(value, str) else value
        for name, value in action.kwargs.items()
    }
    return Action(action.name, kwargs)
