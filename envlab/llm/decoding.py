"""Constrained sampling. Each decoder is a generator that asks for logits only at a real choice."""

import json
from array import array
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from llguidance import LLMatcher

from envlab.core.errors import ModelError
from envlab.llm.model import THINK_CLOSE, THINK_OPEN, Request
from envlab.llm.native import Logits
from envlab.llm.reply import Choice, Trace
from envlab.llm.vocabulary import Vocabulary

T = TypeVar("T")
CLOSING_TOKENS = 64  # allowed past the limit, to finish JSON


@dataclass(frozen=True)
class Ask:
    """The logits after `tokens`: those of `among`, or all."""

    tokens: Sequence[int]
    among: tuple[int, ...] | None = None


Decoder = Generator[Ask, Logits, T]


class Decoding:
    def __init__(self, vocabulary: Vocabulary, request: Request, context: int) -> None:
        self.vocabulary, self.request, self.context = vocabulary, request, context
        self.prompt, self.tokens = vocabulary.encode(request.prompt, think=request.think > 0)
        self.start = len(self.tokens)
        self.rng = np.random.default_rng(request.seed)
        self.chat = not isinstance(request.prompt, str)
        self.written, self.choices = b"", list[Choice]()

    def run(self) -> Decoder[str]:
        """Decode the whole reply, and return its text."""
        request = self.request
        if request.dictated is not None and request.among and request.choices:
            return self._dictate_choice(request.dictated)
        if request.dictated is not None:
            return self._dictate(request.dictated)
        if request.think or self.prompt.rstrip().endswith(THINK_OPEN):
            yield from self._think()
        if request.choices:
            return (yield from self._choose(request.choices))
        if request.schema is not None:
            return (yield from self._json(request.schema))
        self._force(request.opening)
        return request.opening + (yield from self._free(request.max_tokens, request.stop, True))

    @property
    def raw(self) -> str:
        return self.written.decode(errors="replace")

    @property
    def trace(self) -> Trace | None:
        return Trace(array("i", self.tokens), self.choices) if self.request.traced else None

    def _dictate(self, text: str) -> str:
        """Write a given reply, and trace each token as a free choice."""
        tokens = self._spelled(text)[: None if self.request.choices else -len(self._spelled(""))]
        anything = bytes(np.packbits(np.ones(self.vocabulary.size, bool)))
        for token in tokens:
            self.choices.append(Choice(len(self.tokens), token, anything))
            self._write([token])
        return text

    def _dictate_choice(self, text: str) -> str:
        """Write one of the choices, and trace the tokens at which `_choose` would sample."""
        paths = {self._spelled(choice) for choice in (*self.request.choices, text)}
        for depth, token in enumerate(self._spelled(text)):
            allowed = np.zeros(self.vocabulary.size, bool)
            allowed[[path[depth] for path in paths if path[depth:]]] = True
            if allowed.sum() > 1:
                self.choices.append(Choice(len(self.tokens), token, bytes(np.packbits(allowed))))
            paths = {path for path in paths if path[depth : depth + 1] == (token,)}
            self._write([token])
        return text

    def _spelled(self, text: str) -> tuple[int, ...]:
        """Return an action's tokens. The closing one tells `x 1` from `x 10`."""
        following = self.vocabulary.following
        words = following(text if self.chat else f" {text}") if text else ()
        return (*words, *((self.vocabulary.eos,) if self.chat else following("\n")))

    def _think(self) -> Decoder[None]:
        if not self.prompt.rstrip().endswith(THINK_OPEN):
            self._force(THINK_OPEN if self.chat else f" {THINK_OPEN}")
        yield from self._free(self.request.think, THINK_CLOSE, False)
        if THINK_CLOSE not in self.raw:  # out of tokens: close it for the model
            self._force(THINK_CLOSE)
        self._force("\n\n" if self.chat else "")

    def _free(self, limit: int, stop: str | None, may_end: bool) -> Decoder[str]:
        vocabulary, begun = self.vocabulary, len(self.written)
        banned = [t for t in vocabulary.control if not (may_end and t in vocabulary.ends)]
        for _ in range(limit):
            logits = (yield self._ask()).copy()
            logits[banned] = -np.inf
            if (token := self._sample(logits)) in vocabulary.ends:
                break
            self._write([token])
            if stop and stop.encode() in self.written[begun:]:
                break
        text = self.written[begun:].decode(errors="replace")
        return text.partition(stop)[0] if stop else text

    def _choose(self, choices: tuple[str, ...]) -> Decoder[str]:
        """Walk the trie of the choices' tokens."""
        paths = {(*self._spelled(choice), -1): choice for choice in choices}
        depth = 0
        while len(paths) > 1:
            among = tuple(sorted({path[depth] for path in paths}))
            index = self._sample((yield self._ask(among)), among) if len(among) > 1 else 0
            paths = {path: c for path, c in paths.items() if path[depth] == among[index]}
            self._write([t for t in among[index : index + 1] if t >= 0])
            depth += 1
        [(path, choice)] = paths.items()
        self._write(path[depth:-1])
        return choice

    def _json(self, schema: dict[str, Any]) -> Decoder[str]:
        self._force("" if self.chat else " ")
        vocabulary, begun, first = self.vocabulary, len(self.written), len(self.tokens)
        layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), overrides=layout)  # type: ignore[arg-type]
        matcher = LLMatcher(vocabulary.grammar_tokenizer, grammar, log_level=0)
        while not (matcher.is_accepting() or matcher.is_error()):
            over = len(self.tokens) - first - self.request.max_tokens
            if over > CLOSING_TOKENS:
                raise ModelError(f"The reply did not end within {self.request.max_tokens} tokens.")
            tokens = matcher.compute_ff_tokens()
            if not tokens:
                allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8) > 0
                tokens = vocabulary.closer(allowed) if over >= 0 else []
            if not tokens:
                logits = yield self._ask()
                tokens = [self._sample(np.where(allowed[: len(logits)], logits, -np.inf))]
            matcher.consume_tokens(tokens)
            self._write(tokens)
        if matcher.is_error():
            raise ModelError(f"The reply's grammar failed: {matcher.get_error()[:200]}")
        return self.written[begun:].decode(errors="replace")

    def _ask(self, among: tuple[int, ...] | None = None) -> Ask:
        if len(self.tokens) >= self.context:
            raise ModelError(f"{len(self.tokens)} tokens do not fit a context of {self.context}.")
        return Ask(self.tokens, among)

    def _sample(self, logits: Logits, among: tuple[int, ...] | None = None) -> int:
        if not self.request.temperature:
            return int(logits.argmax())
        scaled = (logits - logits.max()) / self.request.temperature
        sums = np.exp(scaled).cumsum(dtype=np.float64)
        index = int(sums.searchsorted(self.rng.random() * sums[-1], side="right"))
        if self.request.traced:
            tokens = np.arange(self.vocabulary.size)
            tokens = tokens if among is None else tokens[list(among)]
            allowed = np.zeros(self.vocabulary.size, bool)
            allowed[tokens] = np.isfinite(logits)
            chance = float(scaled[index] - np.log(sums[-1]))
            bits = bytes(np.packbits(allowed))
            self.choices.append(Choice(len(self.tokens), int(tokens[index]), bits, chance))
        return index

    def _force(self, text: str) -> None:
        self._write(self.vocabulary.following(text, self.chat) if text else ())

    def _write(self, tokens: Sequence[int]) -> None:
        vocabulary = self.vocabulary
        self.tokens.extend(tokens)
        self.written += b"".join(vocabulary.piece(t) for t in tokens if t not in vocabulary.ends)
        if self.request.on_text:
            self.request.on_text(self.raw)
