"""A listed action as a verb and names. A name is a word, with any number that follows it."""

import re
from functools import lru_cache
from typing import NamedTuple

from envlab.core.records import Action

NAME = re.compile(r"(\w+)(?: (\d{1,9})\b)?")
SHORTEST_WORD = 3  # letters. A shorter word with no number is taken for a mere link


class Name(NamedTuple):
    word: str
    number: int | None = None


@lru_cache(16_384)
def names_in(text: str) -> tuple[Name, ...]:
    """Return a text's names in their order, in lower case."""
    found = NAME.findall(text.lower())
    return tuple(Name(word, int(number) if number else None) for word, number in found)


def names_of(action: Action) -> tuple[Name, ...]:
    """Return an action's names. The first is its verb."""
    return names_in(str(action)) or (Name(""),)


def verb_of(action: Action) -> str:
    """Return an action's first word."""
    return names_of(action)[0].word


def kind_of(action: Action) -> tuple[str, ...]:
    """Return an action's words without their numbers."""
    return tuple(name.word for name in names_of(action))


class Goal:
    """A task's goal, beside the actions that are listed at its start."""

    def __init__(self, text: str, listed: list[Action]) -> None:
        self.words = tuple(name.word for name in names_in(text))
        self.at_hand = frozenset(word for action in listed for word in kind_of(action)[1:])

    def named_by(self, action: Action) -> tuple[str, ...]:
        """Return the goal's words that an action holds after its verb."""
        names = (name for name in names_of(action)[1:] if name.word in self.words)
        return tuple(name.word for name in names if _is_telling(name))

    def hidden_in(self, action: Action) -> tuple[str, ...]:
        """Return those of them that no action at the start holds. They mark a key step."""
        return tuple(word for word in self.named_by(action) if word not in self.at_hand)


def _is_telling(name: Name) -> bool:
    return name.number is not None or name.word.isdigit() or len(name.word) >= SHORTEST_WORD
