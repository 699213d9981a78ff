"""A server's tokens: counted by it where it can, and else estimated."""

import re
import threading
from functools import lru_cache
from math import ceil

from pydantic import BaseModel, ValidationError

from envlab.llm.connection import Connection, RequestFailure
from envlab.llm.dialects import Dialect

SECONDS = 10
# Most vocabularies give each digit a token, and few hold long runs of signs.
PIECE = re.compile(rb"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}| {2,8}| (?=\d)|[\x80-\xff]{1,2}|[^ ]")


class Tokenized(BaseModel):
    tokens: list[int]


def estimate(text: str) -> int:
    """Return about as many tokens as most vocabularies need for a text, or somewhat more."""
    return len(PIECE.findall(text.encode(errors="replace")))


class ServerTokens:
    def __init__(self, connection: Connection, model: str, dialect: Dialect) -> None:
        self._connection = connection
        self._model = model
        self._field = dialect.tokenize
        self._scale = 1.0
        self._counted = lru_cache(4096)(self._tokenize)

    def count(self, text: str) -> int:
        """Return the number of tokens in a text."""
        if self._field and text:
            try:
                return self._counted(self._field, text)
            except (RequestFailure, ValidationError):  # a proxy may pass on only /v1
                self._field = None
        return ceil(self._scale * estimate(text))

    def correct(self, counted: int, reported: int) -> None:
        """Learn from a long prompt. The estimate only rises, so that prompts stay alike."""
        if not self._field and reported > counted > 0:
            self._scale *= reported / counted

    def _tokenize(self, field: str, text: str) -> int:
        body = {"model": self._model, field: text, "add_special_tokens": False}
        url = f"{self._connection.root}/tokenize"
        answer = self._connection.call(url, body, threading.Event(), SECONDS)
        return len(Tokenized.model_validate(answer).tokens)
