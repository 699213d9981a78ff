"""A GGUF model in this process. One thread batches the requests of all callers."""

import atexit
import hashlib
import queue
import threading
import time
from array import array
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from cachetools import LRUCache

from envlab.core.cancellation import POLL, raise_if_cancelled
from envlab.core.errors import Cancelled, InputError, OutOfMemory
from envlab.llm import devices, files, memory, peft_folder
from envlab.llm.decoding import Ask, Decoder, Decoding
from envlab.llm.memory import Layout
from envlab.llm.messages import declaration
from envlab.llm.model import ModelSettings, Request
from envlab.llm.native import Context, Full, Logits, Weights, release_threads
from envlab.llm.prefixes import Prefixes, Wanted
from envlab.llm.reply import Chat, Reply
from envlab.llm.room import Room
from envlab.llm.template import TemplateSource
from envlab.llm.vocabulary import Vocabulary

USUAL_REPLY = 64  # tokens, for which a rollout waits. A longer one may push another out
BRANCHES = 50_000
ROW_BYTES = 64 * 2**20
REMEMBERED_ROWS = 4  # of a reply. Later ones are seldom asked for again, and a copy takes time


@dataclass(eq=False)
class Pending:
    decoder: Decoder[str]
    settled: int
    begins: bool
    ask: Ask = Ask(())  # noqa: RUF009
    key: bytes = b""  # of `ask`
    rows: int = 0  # whole ones that it has asked for
    result: Future[str] = field(default_factory=Future)
    is_awaited: bool = True
    _hash: "hashlib.blake2b" = field(default_factory=lambda: hashlib.blake2b(digest_size=16))
    _hashed: int = 0

    def go_on(self, logits: Logits | None) -> None:
        """Run the decoder to its next question. It only ever appends tokens."""
        self.ask = ask = next(self.decoder) if logits is None else self.decoder.send(logits)
        self._hash.update(array("i", ask.tokens[self._hashed :]))
        self._hashed = len(ask.tokens)
        self.key = self._hash.digest() + array("i", ask.among or ()).tobytes()
        self.rows += ask.among is None

    def await_text(self) -> str:
        """Wait for the reply. A cancelled caller leaves at once, and its work is dropped."""
        try:
            while not wait([self.result], POLL).done:
                raise_if_cancelled()
        finally:
            self.is_awaited = False
        return self.result.result()


class Engine:
    weights: Weights
    vocabulary: Vocabulary
    native: Context
    context: int
    parallel: int
    room: Room

    def __init__(
        self, settings: ModelSettings, twin: "Engine | None" = None, layout: Layout | None = None
    ) -> None:
        """With `twin`, use its weights and keep a cache apart. Close this one first."""
        self.owns_weights = twin is None
        threads = devices.threads(settings.threads)
        layout = layout or memory.plan([settings]).layouts[settings]
        replacement = TemplateSource.read(Path(settings.template)) if settings.template else None
        if twin:
            self.weights = twin.weights
            if not self._open_context(layout, threads):
                raise _out_of_memory(settings, layout)
        else:
            self._load(settings, layout, threads)
        template = replacement or self.weights.template
        if twin and twin.vocabulary.source == template:
            self.vocabulary = twin.vocabulary
        else:
            self.vocabulary = Vocabulary(self.weights, template)
        if settings.lora:
            try:
                lora = peft_folder.as_gguf(Path(settings.lora), settings.model)
                self.native.attach(self.weights, lora)
            except InputError:
                self._free()
                raise
        self.prefixes = Prefixes(self.native, self.context, self.room.needed)
        layers = f"{self.weights.offloaded}/{self.weights.layers} layers"
        self.device = f"GPU, {layers}" if self.weights.offloaded else f"CPU, {threads} threads"
        self._count = lru_cache(4096)(lambda text: len(self.vocabulary.tokenize(text)))
        # Apart, since a few whole rows of logits would push out thousands of branches.
        self._branches: LRUCache[bytes, Logits] = LRUCache(BRANCHES)
        self._rows: LRUCache[bytes, Logits] = LRUCache(ROW_BYTES, lambda row: row.nbytes)
        self._inbox: queue.SimpleQueue[Pending | None] = queue.SimpleQueue()
        self._open = True
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        atexit.register(self.close)  # Metal aborts a process that ends with a model loaded

    @property
    def tokens(self) -> int:
        return self.prefixes.computed

    @property
    def calls_tools(self) -> bool:
        with self._lock:
            if not self._open:
                raise Cancelled
            return self.vocabulary.own_format.calls_tools

    @property
    def takes_tools(self) -> bool:
        with self._lock:
            if not self._open:
                raise Cancelled
            return self.vocabulary.format.calls_tools

    def count(self, text: str) -> int:
        with self._lock:
            if not self._open:
                raise Cancelled
            return self._count(text)

    def complete(self, request: Request) -> Reply:
        began = time.monotonic()
        request = replace(request, truncation=request.truncation.over(self.weights.truncation))
        with self._lock:
            if not self._open:
                raise Cancelled
            decoding = Decoding(self.vocabulary, request, self.context)
        with self._seated(request, decoding):
            with self._lock:
                if not self._open:
                    raise Cancelled
                self._inbox.put(item := Pending(decoding.run(), decoding.settled, request.begins))
            text = item.await_text()
        return Reply(
            text=text,
            raw=decoding.raw,
            prompt=decoding.prompt,
            prompt_tokens=decoding.start,
            reply_tokens=len(decoding.tokens) - decoding.start,
            seconds=time.monotonic() - began,
            trace=decoding.trace,
            thought=decoding.thought,
            chat=self._chat(request, text, decoding.thought) if request.keeps_chat else None,
        )

    def close(self) -> None:
        with self._lock:
            if not self._open:
                return
            self._open = False
        atexit.unregister(self.close)
        self.room.close()
        self._inbox.put(None)
        self._thread.join()
        self._free()

    def _seated(self, request: Request, decoding: Decoding) -> AbstractContextManager[None]:
        if not request.seat:
            return nullcontext()
        reply = request.think + min(request.max_tokens, USUAL_REPLY)
        return self.room.taken(request.seat, decoding.tokens, decoding.settled, reply)

    def _chat(self, request: Request, text: str, thought: str) -> Chat:
        conventions = self.vocabulary.format.conventions(with_tools=bool(request.tools))
        messages = self.vocabulary.inert(request.answered(text, thought))
        return Chat(conventions.adapt(messages), [declaration(tool) for tool in request.tools])

    def _free(self) -> None:
        self.native.close()
        if self.owns_weights:
            self.weights.close()

    def _load(self, settings: ModelSettings, layout: Layout, threads: int) -> None:
        """Load as planned. No layer runs on the CPU beside a GPU, unless the user has said so."""
        path = files.locate(settings.model)
        if settings.gpu_layers != 0 and (unused := devices.unused_gpu()):
            raise InputError(f"{unused}. To use the CPU instead, set policy.gpu_layers=0.")
        try:
            self.weights = Weights(path, layout.gpu_layers)
        except InputError:
            if layout.gpu_layers:  # the plan has read its header, so the file is not at fault
                raise _out_of_memory(settings, layout) from None
            raise
        if not self._open_context(layout, threads):
            self.weights.close()
            raise _out_of_memory(settings, layout)

    def _open_context(self, layout: Layout, threads: int) -> bool:
        """If memory is short after all, give up cache."""
        try:
            self.native = Context(
                self.weights, layout.cells, layout.sequences, threads, separate=layout.separate
            )
        except Full:
            less = layout.with_less_cache()
            return bool(less and self._open_context(less, threads))
        self.context = layout.context
        self.parallel = layout.parallel
        self.room = Room(layout.cells, layout.context)
        return True

    def _serve(self) -> None:
        pending: list[Pending] = []
        while True:
            if not pending:
                release_threads()
            while not (pending and self._inbox.empty()):
                if (item := self._inbox.get()) is None:
                    for item in pending:
                        item.result.set_exception(Cancelled())
                    return
                if self._feed(item, None):
                    pending.append(item)
            pending = [item for item in pending if item.is_awaited]
            if not pending:
                continue
            wanted = [Wanted(item.ask.tokens, item.settled, item.begins) for item in pending]
            try:
                answers = self.prefixes.advance(wanted)
            except Exception as error:  # the callers must hear of it, or they would wait forever
                for item in pending:
                    item.result.set_exception(error)
                pending = []
                continue
            pending = self._answer(pending, answers)

    def _answer(self, pending: list[Pending], rows: list[Logits | None]) -> list[Pending]:
        """Give each item its logits, or those of one that asked the same. Return the unfinished."""
        fresh = {}
        for item, row in zip(pending, rows, strict=True):
            if row is not None:
                fresh[item.key] = row if item.ask.among is None else row[list(item.ask.among)]
                if item.ask.among or item.rows <= REMEMBERED_ROWS:
                    self._known(item.ask)[item.key] = fresh[item.key].copy()
        return [
            generation
            for generation in pending
            if generation.key not in fresh or self._feed(generation, fresh[generation.key])
        ]

    def _known(self, ask: Ask) -> LRUCache[bytes, Logits]:
        return self._rows if ask.among is None else self._branches

    def _feed(self, item: Pending, logits: Logits | None) -> bool:
        """Run the item on remembered logits. True if it now needs the model."""
        try:
            item.go_on(logits)
            while (known := self._known(item.ask).get(item.key)) is not None:
                item.go_on(known)
        except StopIteration as done:
            item.result.set_result(done.value)
        except Exception as error:  # raised again in the caller's thread
            item.result.set_exception(error)
        return not item.result.done()


def _out_of_memory(settings: ModelSettings, layout: Layout) -> OutOfMemory:
    said = f"{settings.model} with a context of {layout.context} does not fit"
    if not layout.gpu_layers:
        return OutOfMemory(f"{said} in memory. Lower `context`, or take a smaller model.")
    free = devices.free_memory()
    layers = min(layout.gpu_layers - 1, memory.layers_that_fit(layout, free))
    return OutOfMemory(
        f"{said} in the GPU's {free / 2**30:.1f} free GB. Close other programs on it, lower "
        f"`context`, or set `gpu_layers = {layers}` to run the other layers slowly on the CPU."
    )
