"""Text to tokens and back, and a chat to tokens in the model's own format."""

import ctypes
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from llguidance.llamacpp import lltokenizer_from_vocab
from numpy.typing import NDArray

from envlab.core.records import Action, Tool
from envlab.llm.calls import Calls
from envlab.llm.chat_format import ChatFormat
from envlab.llm.library import llama
from envlab.llm.model import Prompt
from envlab.llm.native import Weights
from envlab.llm.sampling import TokenMask
from envlab.llm.template import MARK, Template, TemplateSource

ZERO_WIDTH = "\u200b"
SPECIAL = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_USER_DEFINED


class Vocabulary:
    def __init__(self, weights: Weights, source: TemplateSource) -> None:
        vocab = llama.llama_model_get_vocab(weights.model)
        assert vocab
        self.vocab = vocab
        self.source = source
        self._named = weights.special_tokens()
        self.piece = lru_cache(20_000)(self._piece)
        self.size = llama.llama_vocab_n_tokens(vocab)
        self.bos = llama.llama_vocab_bos(vocab)
        self.eos = llama.llama_vocab_eos(vocab)
        special = [t for t in range(self.size) if llama.llama_vocab_get_attr(vocab, t) & SPECIAL]
        self.ends = {t for t in special if llama.llama_vocab_is_eog(vocab, t)} | {self.eos}
        control = {t for t in special if llama.llama_vocab_is_control(vocab, t)}
        self._control = control
        # llama.cpp finds a user-defined token, such as <tool_call>, even in plain text.
        in_template = set(re.findall(MARK, f"{source.default} {source.tool_use}"))
        defined = {t for t in special if t not in control and self.text([t]) in in_template}
        self.marks = sorted(control | defined | self.ends)  # the tokens that give a chat its form
        self._marks = self._pattern(self.marks)
        self._defined = self._pattern(defined)
        # In a grammar, llguidance takes these only by their numbers.
        numbered = control | {t for t in special if re.fullmatch("<.*>", self.text([t]))}
        self._numbers = {self.text([t]): t for t in numbered}
        self._splitter = re.compile(f"({self._pattern(numbered).pattern})")
        self.following = lru_cache(20_000)(self._following)
        self.calls = lru_cache(64)(lambda tools: Calls(tools, self.format.call, self._split))
        self.text_mask = lru_cache(8)(self._text_mask)
        self._matchers = lru_cache(16)(lambda g: LLMatcher(self.grammar_tokenizer, g, log_level=0))
        self.grammar_mask = lru_cache(64)(self._grammar_mask)

    def tokenize(self, text: str, *, special: bool = False) -> list[int]:
        """Return a text's tokens. Only with `special` can it spell a control token."""
        data = text.encode(errors="replace")
        out = (llama.llama_token * (len(data) + 4))()
        count = llama.llama_tokenize(self.vocab, data, len(data), out, len(out), False, special)
        return list(out[:count])

    def text(self, tokens: list[int]) -> str:
        """Return the text of some tokens."""
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def encode(
        self, prompt: Prompt, tools: Sequence[Tool] = (), *, think: bool = False
    ) -> tuple[str, list[int]]:
        """Return the prompt as the model reads it, and its tokens, with at most one BOS."""
        if isinstance(prompt, str):
            text = _broken(self._defined, prompt)
        else:
            text = self.format.render(self.inert(prompt), tools, think=think)
        tokens = self.tokenize(text, special=not isinstance(prompt, str))
        # Makers of GGUFs often take the BOS out of the template, since llama.cpp adds one.
        if llama.llama_vocab_get_add_bos(self.vocab) and not self._begins_with_bos(tokens):
            tokens.insert(0, self.bos)
        return text, tokens

    def inert(self, value: Any) -> Any:
        """Return a copy of JSON data in which no text spells one of the chat's marks."""
        if isinstance(value, dict):
            return {key: self.inert(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.inert, value))
        return _broken(self._marks, value) if isinstance(value, str) else value

    def call(self, action: Action) -> tuple[int, ...]:
        """Return the tokens with which the model would call a tool."""
        return self.following(self.format.call(Action(**self.inert(vars(action)))), True)

    @cached_property
    def own_format(self) -> ChatFormat:
        return self._format_of(self.source)

    @cached_property
    def format(self) -> ChatFormat:
        """The model's own, with envlab's form of tool calls if it has none."""
        if self.own_format.calls_tools:
            return self.own_format
        extended = self._format_of(self.source.with_tools())
        return extended if extended.calls_tools else self.own_format

    def _format_of(self, source: TemplateSource) -> ChatFormat:
        named = {name: self.text([t]) for name, t in self._named.items() if 0 <= t < self.size}
        ends = [self.text([token]) for token in self.ends]
        controls = [self.text([token]) for token in self._control]
        return ChatFormat(Template(source, named), ends, controls)

    @cached_property
    def end_of_turn(self) -> int:
        return self.following(self.format.end, True)[-1] if self.format.end else int(self.eos)

    @cached_property
    def end_of_call(self) -> int:
        """The token that ends a turn in which the model calls a tool."""
        end = self.format.end_of_call
        return self.following(end, True)[-1] if end else self.end_of_turn

    @cached_property
    def grammar_tokenizer(self) -> LLTokenizer:
        with warnings.catch_warnings(action="ignore"):  # it uses a deprecated call for each token
            return lltokenizer_from_vocab(self.vocab)

    def matcher(self, grammar: str) -> LLMatcher:
        """Return a matcher at the start of a grammar."""
        return self._matchers(grammar).deep_copy()

    def closer(self, allowed: NDArray[np.bool_]) -> list[int]:
        """Return the token that moves JSON towards its end, if one is allowed."""
        brace, bracket, quote, comma = (self.following(text)[0] for text in '}]",')
        in_string = allowed[brace] and allowed[bracket]
        return [
            t for t in ([quote] if in_string else [brace, bracket, quote, comma]) if allowed[t]
        ][:1]

    def _begins_with_bos(self, tokens: list[int]) -> bool:
        """A template may leave white space before it."""
        visible = (token for token in tokens if token == self.bos or self.piece(token).strip())
        return bool(next(visible, None) == self.bos)

    def _text_mask(self, marks: frozenset[int]) -> TokenMask:
        """Return the mask of free text, in which only these of the chat's marks may occur."""
        allowed = np.ones(self.size, bool)
        allowed[[token for token in self.marks if token not in marks]] = False
        return TokenMask(allowed)

    def _grammar_mask(self, bits: bytes) -> TokenMask:
        allowed = np.unpackbits(np.frombuffer(bits, np.uint8), count=self.size, bitorder="little")
        return TokenMask(allowed.view(bool))

    def _piece(self, token: int) -> bytes:
        out = ctypes.create_string_buffer(512)
        length = llama.llama_token_to_piece(self.vocab, token, out, len(out), 0, True)
        return out.raw[:length]

    def _following(self, text: str, special: bool = False) -> tuple[int, ...]:
        # Tokenized after an anchor, since some vocabularies put a space before a text's start.
        anchor = self.tokenize("\n")
        tokens = self.tokenize("\n" + text, special=special)
        if tokens[: len(anchor)] == anchor:
            return tuple(tokens[len(anchor) :])
        return tuple(self.tokenize(text, special=special))

    def _pattern(self, tokens: Iterable[int]) -> re.Pattern[str]:
        texts = sorted((self.text([t]) for t in tokens if t >= 0), key=len, reverse=True)
        return re.compile("|".join(re.escape(text) for text in texts if len(text) > 1) or "(?!)")

    def _split(self, text: str) -> list[str | int]:
        return [self._numbers.get(part, part) for part in self._splitter.split(text) if part]


def _broken(marks: re.Pattern[str], text: str) -> str:
    return marks.sub(lambda found: found[0][0] + ZERO_WIDTH + found[0][1:], text)
