"""The values that a text shows, any of which a later call may take as an argument."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from envlab.core.records import Action

WORD = re.compile(r"[#$/~-]?\w(?:[\w@./:+-]*\w)?")
QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`|“([^”\n]+)”)(?!\w)""")
NUMBER = re.compile(r"[#$]?(-?\d{1,15}(?:\.\d+)?)")
NUMERALS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
LONGEST_PHRASE = 6  # words
MOST = 2000  # values of one text
DONE = "Done."  # the answer in words, where the verifier takes any


@dataclass(frozen=True)
class ShownValue:
    value: Any
    label: str  # its key in JSON, or in plain text the word before it
    form: str  # "field", "key", "quoted", "word" or "phrase"
    record: frozenset[str] = frozenset()  # the words of the JSON object that holds it


@lru_cache(4096)
def values_in(text: str, *, phrases: bool = False) -> tuple[ShownValue, ...]:
    """Return a text's values in their order. With `phrases`, also each run of a few words."""
    found: Iterator[ShownValue] = _of_text(text, phrases)
    if text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            found = _of_json(json.loads(text), "", frozenset())
    return tuple(shown for shown, _ in zip(found, range(MOST), strict=False))


def words_of(text: str) -> frozenset[str]:
    """Return a text's words in lower case, with `order_id` and `orderId` as two each."""
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+\d*", text))


def shape_of(value: object) -> str:
    """Return what values of one kind have in common, such as `A9` for `C42` and `C7`."""
    if not isinstance(value, str):
        return type(value).__name__
    marks = re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "9", re.sub(r"[^\W\dA-Z_]+", "a", value[:60])))
    return marks[:12]


def scalars_of(value: object) -> list[Any]:
    """Return the texts and numbers in an argument, at any depth."""
    if isinstance(value, dict):
        return scalars_of(list(value.values()))
    if isinstance(value, list | tuple):
        return [scalar for item in value for scalar in scalars_of(item)]
    return [] if value is None or isinstance(value, bool) else [value]


def unseen(steps: Sequence[tuple[Action, str]], first: str) -> set[str]:
    """Return the arguments that some steps use before any text has shown them."""
    texts = [first]
    missing = set()
    for action, answer in steps:
        for value in scalars_of(action.kwargs):
            if not any(mentions(text, value) for text in texts):
                missing.add(str(value))
        texts.append(answer)
    return missing


def mentions(text: str, value: object) -> bool:
    """Return whether a text holds a value, and not only as a part of a longer word."""
    spellings = {str(value), json.dumps(value, ensure_ascii=False).strip('"')}
    return any(
        spelling in text and re.search(rf"(?<!\w){re.escape(spelling)}(?!\w)", text)
        for spelling in spellings
    )


def _of_json(value: Any, label: str, record: frozenset[str]) -> Iterator[ShownValue]:
    if isinstance(value, dict):
        fields = [field for field in value.values() if not isinstance(field, dict | list)]
        own = words_of(" ".join(map(str, fields)))
        for key, field in value.items():
            yield ShownValue(key, label, "key", words_of(str(field)))
            yield from _of_json(field, key, own)
    elif isinstance(value, list):
        for item in value:
            yield from _of_json(item, label, record)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield ShownValue(value, label, "field", record)
        if isinstance(value, str) and " " in value:
            yield from _of_text(value, phrases=False)


def _of_text(text: str, phrases: bool) -> Iterator[ShownValue]:
    for quoted in QUOTED.finditer(text):
        yield ShownValue(quoted[quoted.lastindex or 0], "", "quoted")
    for line in text.splitlines():
        words = list(WORD.finditer(line))
        record = words_of(line) if "\n" in text else frozenset()
        for n, word in enumerate(words):
            label = words[n - 1][0].lower() if n else ""
            yield ShownValue(word[0], label, "word", record)
            if word[0][0] in "#$":
                yield ShownValue(word[0][1:], label, "word", record)
            if number := NUMBER.fullmatch(word[0]):
                whole = "." not in number[1]
                yield ShownValue(
                    int(number[1]) if whole else float(number[1]), label, "word", record
                )
            elif word[0].lower() in NUMERALS:
                yield ShownValue(NUMERALS.index(word[0].lower()), label, "word", record)
            for last in words[n + 1 : n + LONGEST_PHRASE] if phrases else ():
                yield ShownValue(line[word.start() : last.end()], label, "phrase")
