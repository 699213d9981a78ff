"""Constrained sampling. Each decoder is a generator that asks for logits only at a real choice."""

import json
from array import array
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from envlab.core.errors import ModelError
from envlab.core.records import REPLY, Action, ordered, reply
from envlab.llm.chat_format import ACTION, Thinking
from envlab.llm.json_calls import first_call
from envlab.llm.messages import as_json
from envlab.llm.model import THINK_CLOSE, THINK_OPEN, Overflow, Request
from envlab.llm.native import Logits
from envlab.llm.notation import layout
from envlab.llm.reply import Choice, Trace
from envlab.llm.sampling import Sampling, TokenMask, Tokens
from envlab.llm.vocabulary import Vocabulary

T = TypeVar("T")
CLOSING_TOKENS = 64  # allowed past the limit, to finish JSON or a call
IN_TRANSCRIPT = Thinking(f" {THINK_OPEN}", THINK_CLOSE)


@dataclass(frozen=True)
class Ask:
    """The logits after `tokens`: those of `among`, or all."""

    tokens: Sequence[int]
    among: tuple[int, ...] | None = None


Decoder = Generator[Ask, Logits, T]
Closer = Callable[[str, NDArray[np.bool_]], Sequence[int]]  # from the text and the allowed tokens


class Decoding:
    def __init__(self, vocabulary: Vocabulary, request: Request, context: int) -> None:
        self.vocabulary = vocabulary
        self.request = request
        self.context = context
        self.chat = not isinstance(request.prompt, str)
        think = request.think > 0
        self.prompt, tokens = vocabulary.encode(request.prompt, request.tools, think=think)
        self.tokens = array("i", tokens)
        self.start = len(tokens)
        if request.longest and self.start > request.longest:
            raise Overflow(self.start - request.longest)
        cue: Sequence[int] = ()
        if self.chat:
            cue = vocabulary.following(vocabulary.format.cue(think, bool(request.tools)), True)
        self.ends = vocabulary.ends
        if self.chat and (request.words or not request.tools):
            self.ends = self.ends | {vocabulary.end_of_turn}
        self.settled = self.start - max(1, len(cue))  # the tokens that the next turn will repeat
        rng = np.random.default_rng(request.seed)
        self.sampling = Sampling(request.temperature, request.truncation, rng)
        self.written = b""
        self.thought = ""
        self.choices = list[Choice]()

    def run(self) -> Decoder[str]:
        """Decode the whole reply, and return its text."""
        request = self.request
        yield from self._think()
        if self.chat and not request.tools:
            self._force(self.vocabulary.format.lead)
        if request.dictated is not None:
            return self._dictate(request.dictated)
        if not request.constrained:
            return (yield from self._unconstrained())
        if request.choices:
            return (yield from self._choose(request.choices))
        if request.tools:
            return (yield from self._call())
        if request.schema is not None:
            return (yield from self._json(request.schema))
        self._force(request.opening)
        text = yield from self._free(request.max_tokens, request.stop, self.ends)
        return request.opening + text

    @property
    def raw(self) -> str:
        return self.written.decode(errors="replace")

    @property
    def trace(self) -> Trace | None:
        return Trace(self.tokens, self.choices) if self.request.traced else None

    def _dictate(self, text: str) -> str:
        """Write a given reply up to the end of its turn, and trace each token."""
        tokens = self._spelled(text)
        if self.request.tools and not self._words_of(text):
            tokens += (self.vocabulary.end_of_call,)
        for token in tokens:
            self.choices.append(Choice(len(self.tokens), token))
            self._write([token])
        return text

    def _words_of(self, text: str) -> tuple[int, ...]:
        """Return the tokens of an action that is an answer in words, and none for a call."""
        action = Action(**json.loads(text))
        if not (self.request.words and action.name == REPLY.name):
            return ()
        vocabulary = self.vocabulary
        said = vocabulary.format.lead + vocabulary.inert(action.kwargs["text"])
        return (*vocabulary.following(said, True), vocabulary.end_of_turn)

    def _unconstrained(self) -> Decoder[str]:
        """Write any tokens to the end of the turn, and read a call from them as a server would."""
        request = self.request
        begun = len(self.written)
        ends = self.ends | {self.vocabulary.end_of_call} if request.tools else self.ends
        for _ in range(request.max_tokens):
            token = self._sample((yield self._ask()), None)
            if token in ends:
                break
            self._write([token])
            if not self.chat and b"\n" in self.written[begun:]:
                break
        text = self.written[begun:].decode(errors="replace")
        if not request.tools:
            return text.strip() if self.chat else text.partition("\n")[0].strip()
        call = self.vocabulary.calls(request.tools).find(text) or first_call(text)
        words = text.removeprefix(self.vocabulary.format.lead).strip()
        return as_json(ordered(call, list(request.tools)) if call else reply(words))

    def _spelled(self, text: str) -> tuple[int, ...]:
        """Return an action's tokens. The closing one tells `x 1` from `x 10`."""
        if self.request.tools:
            return self._words_of(text) or self.vocabulary.call(Action(**json.loads(text)))
        following = self.vocabulary.following
        words = following(text if self.chat else f" {text}") if text else ()
        return (*words, *((self.vocabulary.end_of_turn,) if self.chat else following("\n")))

    def _think(self) -> Decoder[None]:
        tokens = self.request.think
        with_tools = bool(self.request.tools)
        opened = self.chat and self.vocabulary.format.opens_thought(tokens > 0, with_tools)
        if not (tokens or opened):
            return
        marks = self.vocabulary.format.thinking if self.chat else IN_TRANSCRIPT
        self._force("" if opened else marks.opening)
        begun = len(self.written)
        # A model may go on to its call without closing the thought.
        ends = self.vocabulary.call(ACTION)[:1] if self.request.tools else ()
        ends = tuple(token for token in ends if token in self.vocabulary.marks)
        self.thought = (yield from self._free(tokens, marks.stop, ends)).strip()
        closed = marks.stop.encode() in self.written[begun:]  # or else it ran out of tokens
        self._force(marks.closing.partition(marks.stop)[2] if closed else marks.closing)

    def _free(self, limit: int, stop: str | None, ends: Collection[int]) -> Decoder[str]:
        """Write until `stop` is written, or one of `ends` is sampled."""
        vocabulary = self.vocabulary
        begun = len(self.written)
        mask = vocabulary.text_mask(
            frozenset({*ends, *vocabulary.following(stop or "", self.chat)})
        )
        for _ in range(limit):
            if (token := (yield from self._sample_masked(mask))) in ends:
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
            token = yield from self._sample_among(among)
            paths = {path: choice for path, choice in paths.items() if path[depth] == token}
            self._write([token] if token >= 0 else [])
            depth += 1
        [(path, choice)] = paths.items()
        self._write(path[depth:-1])
        return choice

    def _call(self) -> Decoder[str]:
        request = self.request
        calls = self.vocabulary.calls(
            tuple(t for t in request.tools if t.name not in request.withheld)
        )

        def closer(text: str, allowed: NDArray[np.bool_]) -> Sequence[int]:
            ending = calls.ending(text)
            if ending is None:
                return self.vocabulary.closer(allowed)
            return self.vocabulary.following(ending, True)

        matcher = self.vocabulary.matcher(LLMatcher.grammar_from_lark(calls.grammar))
        begun = len(self.written)
        if request.words and not (yield from self._begins_a_call(matcher)):
            if self.tokens[-1] not in self.ends:
                yield from self._free(request.max_tokens, None, self.ends)
            words = self.written[begun:].decode(errors="replace")
            return as_json(reply(words.removeprefix(self.vocabulary.format.lead).strip()))
        yield from self._constrained(matcher, closer, begun)
        text = self.written[begun:].decode(errors="replace")
        if not (action := calls.read(text)):
            raise ModelError(f"The tool call cannot be read: {text[:200]!r}")
        return as_json(ordered(action, list(self.request.tools)))

    def _begins_a_call(self, matcher: LLMatcher) -> Decoder[bool]:
        """Write up to the token that tells a call from words. `matcher` follows a call."""
        vocabulary = self.vocabulary
        lead = list(vocabulary.following(vocabulary.format.lead, True))
        shared = matcher.try_consume_tokens(lead) if lead else 0
        self._write(lead[:shared])
        of_calls = vocabulary.grammar_mask(matcher.compute_bitmask()).allowed
        allowed = of_calls.copy()
        if lead[shared:]:
            allowed[lead[shared]] = True
        else:
            allowed |= vocabulary.text_mask(frozenset(self.ends)).allowed
        token = yield from self._sample_masked(TokenMask(allowed))
        self._write([token])
        if of_calls[token]:
            matcher.consume_token(token)
            return True
        self._write(lead[shared + 1 :])
        return False

    def _json(self, schema: dict[str, Any]) -> Decoder[str]:
        self._force("" if self.chat else " ")
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), overrides=layout())  # type: ignore[arg-type]
        matcher = self.vocabulary.matcher(grammar)
        begun = len(self.written)
        yield from self._constrained(
            matcher, lambda _, allowed: self.vocabulary.closer(allowed), begun
        )
        return self.written[begun:].decode(errors="replace")

    def _constrained(self, matcher: LLMatcher, closer: Closer, begun: int) -> Decoder[None]:
        """Finish a text of a grammar. Past `max_tokens`, `closer` steers it to its end."""
        first = len(self.tokens)
        while not (matcher.is_accepting() or matcher.is_error()):
            over = len(self.tokens) - first - self.request.max_tokens
            if over > CLOSING_TOKENS:
                raise ModelError(f"The reply did not end within {self.request.max_tokens} tokens.")
            tokens = matcher.compute_ff_tokens()
            if not tokens:
                mask = self.vocabulary.grammar_mask(matcher.compute_bitmask())
                if over >= 0:
                    text = self.written[begun:].decode(errors="ignore")
                    tokens = list(closer(text, mask.allowed))
                    tokens = tokens if matcher.validate_tokens(tokens) == len(tokens) else []
            if not tokens:
                tokens = [(yield from self._sample_masked(mask))]
            matcher.consume_tokens(tokens)
            self._write(tokens)
        if matcher.is_error():
            raise ModelError(f"The reply's grammar failed: {matcher.get_error()[:200]}")

    def _ask(self, among: tuple[int, ...] | None = None) -> Ask:
        if len(self.tokens) >= self.context:
            raise ModelError(f"{len(self.tokens)} tokens do not fit a context of {self.context}.")
        return Ask(self.tokens, among)

    def _sample_masked(self, mask: TokenMask) -> Decoder[int]:
        if mask.among is not None:
            return (yield from self._sample_among(mask.among))
        with mask.over((yield self._ask())) as (logits, tokens):
            return self._sample(logits, tokens)

    def _sample_among(self, among: tuple[int, ...]) -> Decoder[int]:
        if len(among) == 1:
            return among[0]
        return self._sample((yield self._ask(among)), np.array(among))

    def _sample(self, logits: Logits, tokens: Tokens | None) -> int:
        """Return one of `tokens`, whose logits these are. None stands for all."""
        drawn = None
        if not self.request.temperature:
            index = int(logits.argmax())
        elif self.request.traced:
            index = (drawn := self.sampling.weigh(logits)).index
        else:
            index = self.sampling.draw(logits)
        token = index if tokens is None else int(tokens[index])
        if drawn:
            allowed = np.zeros(self.vocabulary.size, bool)
            allowed[slice(None) if tokens is None else tokens] = drawn.possible
            bits = bytes(np.packbits(allowed))
            self.choices.append(Choice(len(self.tokens), token, bits, drawn.log_probability))
        return token

    def _force(self, text: str) -> None:
        self._write(self.vocabulary.following(text, self.chat) if text else ())

    def _write(self, tokens: Sequence[int]) -> None:
        vocabulary = self.vocabulary
        self.tokens.extend(tokens)
        self.written += b"".join(vocabulary.piece(t) for t in tokens if t not in self.ends)
        if self.request.on_text:
            self.request.on_text(self.raw)
