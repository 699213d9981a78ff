"""What a goal's words offer: things that it names, numbers, and phrases to write."""

import re
from dataclasses import dataclass
from functools import cached_property

IN_QUOTES = re.compile(r'"([^"]*)"')
TOKEN = re.compile(r'"[^"]*"|[^\s,]+')
PUNCTUATION = ".,:;!?"


@dataclass(frozen=True)
class Phrase:
    text: str
    is_quoted: bool
    before: tuple[str, ...]  # the two phrases before it, in lower case, the nearest first
    after: str


@dataclass(frozen=True)
class Mention:
    """How closely a goal names a text, and where."""

    closeness: str  # `quoted`, `exact` or `loose`
    position: int


@dataclass(frozen=True)
class Wording:
    text: str

    @cached_property
    def quoted(self) -> list[str]:
        return IN_QUOTES.findall(self.text)

    @cached_property
    def numbers(self) -> set[int]:
        return {int(number) for number in re.findall(r"\b\d{1,3}", self.text)}

    @cached_property
    def cues(self) -> list[str]:
        """Its words, by which tasks of one sort are told from others."""
        return sorted(set(re.findall(r"\w+", self.text.lower())))

    @cached_property
    def phrases(self) -> list[Phrase]:
        """Each text in quotes, and each word outside them."""
        tokens = TOKEN.findall(self.text)
        texts = [token.strip('"') if '"' in token else token.strip(PUNCTUATION) for token in tokens]
        around = ["", "", *(text.lower() for text in texts), ""]
        return [
            Phrase(text, text in self.quoted, (around[n + 1], around[n]), around[n + 3])
            for n, text in enumerate(texts)
            if text
        ]

    def mention(self, text: str) -> Mention | None:
        """Return where it has a text as whole words, if it does."""
        if text in self.quoted:
            return Mention("quoted", self.text.index(f'"{text}"'))
        bare = text.strip(PUNCTUATION)
        if not bare or bare.lower() not in self.text.lower():
            return None
        pattern = rf"(?<!\w){re.escape(bare)}(?!\w)"
        if found := re.search(pattern, self.text):
            return Mention("exact", found.start())
        if found := re.search(pattern, self.text, re.IGNORECASE):
            return Mention("loose", found.start())
        return None
