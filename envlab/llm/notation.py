"""How a template writes a list or an object in a call: as JSON, or in a syntax like it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envlab.core.records import Schema

SAMPLE = ["SampleText", {"SampleKey": True}, False, None]
WRITTEN = re.compile(
    r"\[(?P<quote>\S+?)SampleText(?P=quote)(?P<comma>, ?)"
    r"\{(?P<key_quote>\S*?)SampleKey(?P=key_quote)(?P<colon>: ?)(?P<true>\w+)\}"
    r"(?P=comma)(?P<false>\w+)(?P=comma)(?P<null>\w+)\]"
)
INTEGER = r"-?(?:0|[1-9][0-9]{0,17})"
NUMBER = INTEGER + r"(?:\.[0-9]{1,17})?(?:[eE][-+]?[0-9]{1,2})?"
ANY_VALUE = "structure"  # the name of a rule


@dataclass(frozen=True)
class Notation:
    quote: str = '"'
    comma: str = ", "
    key_quote: str = '"'
    colon: str = ": "
    true: str = "true"
    false: str = "false"
    null: str = "null"

    @classmethod
    def of(cls, write: Callable[[object], str]) -> "Notation":
        """Return the notation of `write`, which gives a call with this value as its argument."""
        found = WRITTEN.search(write(SAMPLE))
        return cls(**found.groupdict()) if found else cls()

    @property
    def is_json(self) -> bool:
        return (self.quote, self.key_quote, self.true) == ('"', '"', "true")

    def rule(self, schema: Schema) -> str:
        """Return a value's grammar. Only JSON is held to a schema. The tool checks the rest."""
        if not self.is_json and schema.get("type") not in ("integer", "number"):
            return ANY_VALUE
        return f"%json {json.dumps(schema | {'x-guidance': layout(self.comma, self.colon)})}"

    def rules(self, fixed: Callable[[str], str]) -> str:
        """Return the rules that `rule` refers to. `fixed` gives the grammar of a text."""
        if self.is_json:
            return ""
        quote = fixed(self.quote)
        inside = f"/[^{self.quote}]*/" if len(self.quote) == 1 else "/(?s:.*)/"
        key = "quoted" if self.key_quote else r"/[\w-]+/"
        words = " | ".join(map(fixed, (self.true, self.false, self.null)))
        comma = fixed(self.comma)
        return "\n".join(
            [
                f"{ANY_VALUE}: quoted | /{NUMBER}/ | {words} | items | members",
                f"quoted: {quote} {inside} {quote}",
                f'items: "[" ({ANY_VALUE} ({comma} {ANY_VALUE})*)? "]"',
                f'members: "{{" (member ({comma} member)*)? "}}"',
                f"member: {key} {fixed(self.colon)} {ANY_VALUE}",
            ]
        )

    def read(self, text: str, start: int) -> tuple[Any, int]:
        """Return the value that begins at `start`, and where it ends, or raise `ValueError`."""
        if self.is_json:
            return json.JSONDecoder().raw_decode(text, start)
        quote = re.escape(self.quote)
        pieces = re.compile(rf"(?s){quote}(?P<text>.*?){quote}|(?P<word>[\w.+-]+)|.")
        words = {self.true: "true", self.false: "false", self.null: "null"}
        written = ""
        depth = 0
        for piece in pieces.finditer(text, start):
            if piece["text"] is not None:
                written += json.dumps(piece["text"])
            elif piece["word"] and text.startswith(":", piece.end()):
                written += json.dumps(piece["word"])
            else:
                written += words.get(piece[0], piece[0])
                depth += (piece[0] in "[{") - (piece[0] in "]}")
            if not depth:
                return json.loads(written), piece.end()
        raise ValueError("the value does not end")


def layout(comma: str = ", ", colon: str = ": ") -> dict[str, Any]:
    """Return llguidance's options for JSON. It passes over the keywords that it cannot enforce."""
    return {
        "whitespace_flexible": False,
        "item_separator": comma,
        "key_separator": colon,
        "lenient": True,
        "coerce_one_of": True,
    }
