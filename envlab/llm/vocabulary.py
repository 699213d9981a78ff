"""Text to tokens and back, and a chat to text through the GGUF's own template."""

import ctypes
import json
import re
import warnings
from datetime import date
from functools import cached_property, lru_cache

import llama_cpp as llama
import numpy as np
from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from llguidance import LLTokenizer
from llguidance.llamacpp import lltokenizer_from_vocab
from numpy.typing import NDArray

from envlab.core.errors import ModelError
from envlab.llm.model import Message, Prompt
from envlab.llm.native import Weights

ZERO_WIDTH = "\u200b"
# Transformers' own tag, which marks the assistant's text for training and renders nothing.
GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")
SPECIAL = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_USER_DEFINED


class Vocabulary:
    def __init__(self, weights: Weights) -> None:
        vocab = llama.llama_model_get_vocab(weights.model)
        assert vocab
        self.vocab, self.source = vocab, weights.template
        self.size = llama.llama_vocab_n_tokens(vocab)
        self.bos, self.eos = llama.llama_vocab_bos(vocab), llama.llama_vocab_eos(vocab)
        special = [t for t in range(self.size) if llama.llama_vocab_get_attr(vocab, t) & SPECIAL]
        self.ends = {t for t in special if llama.llama_vocab_is_eog(vocab, t)} | {self.eos}
        control = [t for t in special if llama.llama_vocab_is_control(vocab, t)]
        self.control = np.array(sorted({*control, *self.ends}))
        marks = [re.escape(text) for t in self.control if len(text := self.text([t])) > 1]
        self.marks = re.compile("|".join(marks) or r"(?!)")
        self.following = lru_cache(20_000)(self._following)

    def tokenize(self, text: str, *, special: bool = False) -> list[int]:
        """Return a text's tokens. Only with `special` can it spell a control token."""
        data = text.encode(errors="replace")
        out = (llama.llama_token * (len(data) + 4))()
        count = llama.llama_tokenize(self.vocab, data, len(data), out, len(out), False, special)
        return list(out[:count])

    def piece(self, token: int) -> bytes:
        """Return a token's bytes."""
        out = ctypes.create_string_buffer(512)
        length = llama.llama_token_to_piece(self.vocab, token, out, len(out), 0, True)
        return out.raw[:length]

    def text(self, tokens: list[int]) -> str:
        """Return the text of some tokens."""
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def encode(self, prompt: Prompt, *, think: bool = False) -> tuple[str, list[int]]:
        """Return the prompt as the model reads it, and its tokens, with at most one BOS."""
        text = prompt if isinstance(prompt, str) else self._chat(prompt, think)
        tokens = self.tokenize(text, special=not isinstance(prompt, str))
        if llama.llama_vocab_get_add_bos(self.vocab) and tokens[:1] != [self.bos]:
            tokens.insert(0, self.bos)
        return text, tokens

    @cached_property
    def grammar_tokenizer(self) -> LLTokenizer:
        with warnings.catch_warnings(action="ignore"):  # it uses a deprecated call for each token
            return lltokenizer_from_vocab(self.vocab)

    def closer(self, allowed: NDArray[np.bool_]) -> list[int]:
        """Return the token that moves JSON towards its end, if one is allowed."""
        brace, bracket, quote, comma = (self.following(text)[0] for text in '}]",')
        in_string = allowed[brace] and allowed[bracket]
        return [
            t for t in ([quote] if in_string else [brace, bracket, quote, comma]) if allowed[t]
        ][:1]

    def _following(self, text: str, special: bool = False) -> tuple[int, ...]:
        # Tokenized after an anchor, since some vocabularies put a space before a text's start.
        anchor = self.tokenize("\n")
        tokens = self.tokenize("\n" + text, special=special)
        if tokens[: len(anchor)] == anchor:
            return tuple(tokens[len(anchor) :])
        return tuple(self.tokenize(text, special=special))

    def _chat(self, messages: list[Message], think: bool) -> str:
        # An observation that spells a control token must stay text.
        safe = [
            {
                **m,
                "content": self.marks.sub(lambda f: f[0][0] + ZERO_WIDTH + f[0][1:], m["content"]),
            }
            for m in messages
        ]
        try:
            return self._render(safe, think)
        except TemplateError as error:
            if safe[0]["role"] != "system":
                raise ModelError(f"The model's chat template failed: {error}") from error
        system, first, *rest = messages  # some templates refuse a system role
        merged = {**first, "content": f"{system['content']}\n\n{first['content']}"}
        return self._chat([merged, *rest], think)

    def _render(self, messages: list[Message], think: bool) -> str:
        return self._template.render(
            messages=messages,
            add_generation_prompt=True,
            enable_thinking=think,
            bos_token=self.text([self.bos]) if self.bos >= 0 else "",
            eos_token=self.text([self.eos]),
        )

    @cached_property
    def _template(self) -> Template:
        if self.source is None:
            raise ModelError('This GGUF has no chat template. Use style = "transcript".')

        def refuse(message: str) -> None:
            raise TemplateError(message)

        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = lambda value, **_: json.dumps(value, ensure_ascii=False)
        jinja.globals |= {"raise_exception": refuse, "strftime_now": date.today().strftime}
        return jinja.from_string(GENERATION.sub(r"\1\2with", self.source))
