"""How a template spells the text of an argument: as in JSON, with other escapes, or as it is."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

SPECIAL = "\\\"'`\n\r\t<>&"  # the characters that a template may escape
SEPARATOR = "SampleGap"
# No surrogate: one alone cannot be stored.
JSON_TEXT = r'(?:[^"\\\x00-\x1f]|\\["\\\x2fbfnrt]|\\u[0-9a-ce-fA-CE-F][0-9a-fA-F]{3})*'


@dataclass(frozen=True)
class Escapes:
    spellings: dict[str, str]  # by the character that each stands for

    @classmethod
    def of(cls, write: Callable[[str], str]) -> "Escapes":
        """Return the escapes of `write`, which gives a call with this text as its argument."""
        # All in one text, since Python escapes a quote only if the text holds both kinds.
        sample = SEPARATOR + SEPARATOR.join(SPECIAL) + SEPARATOR
        spelled = write(sample).split(SEPARATOR)[1:-1]
        pairs = zip(SPECIAL, spelled, strict=False)
        return cls({character: spelling for character, spelling in pairs if len(spelling) > 1})

    @cached_property
    def is_json(self) -> bool:
        try:
            return bool(json.loads(f'"{self._replaced(SPECIAL)}"') == SPECIAL)
        except ValueError:
            return False

    @property
    def pattern(self) -> str:
        """Any text, in a syntax that Python and llguidance both read."""
        if self.is_json:
            return JSON_TEXT
        bare = f"[^{_literal(''.join(self.spellings))}]"
        return f"(?:{'|'.join([bare, *map(_literal, self.spellings.values())])})*"

    def spell(self, text: str) -> str:
        """Return a text as it stands in a call."""
        if self.is_json:
            return json.dumps(text, ensure_ascii=False)[1:-1]
        return self._replaced(text)

    def read(self, spelled: str) -> str:
        """Return the text that stands so in a call."""
        if self.is_json:
            return str(json.loads(f'"{spelled}"'))
        if not self.spellings:
            return spelled
        characters = {spelling: character for character, spelling in self.spellings.items()}
        escape = "|".join(map(re.escape, characters))
        return re.sub(escape, lambda found: characters[found[0]], spelled)

    def _replaced(self, text: str) -> str:
        return text.translate(str.maketrans(self.spellings))


def _literal(text: str) -> str:
    return "".join(f"\\u{ord(character):04x}" for character in text)
