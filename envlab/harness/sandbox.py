"""Runs a Contract's code in pydantic-monty: no files, network, clock or host objects."""

import atexit
import json
import os
import re
import sys
from contextlib import ExitStack
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from typing import Any, Literal

from pydantic_monty import Monty, MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

from envlab.core.errors import ComponentError, InputError, SandboxKilled
from envlab.core.loading import MAX_ANSWER
from envlab.harness.files import parse_json
from envlab.harness.rewriting import POLYFILLS, advice, rewritten

SECONDS = 1.0  # a hook call
# Its own CPU time, so that a busy or suspended machine changes nothing. Only Linux offers that.
CLOCK: Literal["cpu", "wall"] = "cpu" if sys.platform == "linux" else "wall"
BACKSTOP = 30 * 24 * 3600  # seconds on the wall clock, which must be finite
MEMORY = 128 * 2**20
PRELUDE = files("envlab.harness").joinpath("prelude.txt").read_text()
# The only ways to differ under one seed. The sandbox withholds them, and says so in these words.
UNSEEDED = re.compile(r"'(time|date|datetime|os\.urandom)\b.*is not supported")
CONTRACT_FEED = "<python-input-1>"  # what the sandbox calls the code after the prelude


@cache
def _started() -> tuple[int, Monty]:
    # monty imports this on every call. Searching for it each time is a sixth of envlab's own work.
    if not find_spec("opentelemetry"):
        sys.modules["opentelemetry"] = None  # type: ignore[assignment]
    stack = ExitStack()
    atexit.register(stack.close)
    pool = Monty(
        min_processes=0, max_processes=4096, execution_clock=CLOCK, request_timeout=BACKSTOP
    )
    return os.getpid(), stack.enter_context(pool)


def _pool() -> Monty:
    pid, pool = _started()
    if pid != os.getpid():  # its threads did not come along, so a call would hang
        raise InputError('The sandbox does not survive a fork. Start processes with "spawn".')
    return pool


class Sandbox:
    """One Contract in one episode. Only JSON text goes in and out."""

    def __init__(
        self, label: str, source: str, is_class: bool, params: dict[str, Any], seed: str
    ) -> None:
        self.label = label
        self._program = rewritten(source, label)
        self._owner = "_the_rules." if is_class else ""
        self._exit = ExitStack()
        self._session = self._exit.enter_context(
            _pool().checkout(
                limits={"max_feed_duration_secs": SECONDS, "max_memory": MEMORY},
                os_policy={
                    "random_start": {"seed": seed},
                    "sleep": "zero",
                    "datetime": "call_host",
                },
            )
        )
        try:
            self._run(PRELUDE + (POLYFILLS if self._program.lines else ""), {"params": params})
            self._run(self._program.code + "\nNone", {})
            if self._owner:
                self._run("_the_rules = _Rules(inner=None)", {})
        except BaseException:
            self.close()
            raise

    def call(self, hook: str, message: dict[str, Any]) -> dict[str, Any]:
        """Run a hook on a message and return its reply, or raise `ComponentError`."""
        # A benchmark's output can hold a lone surrogate, which the sandbox's strings cannot.
        text = json.dumps(message, ensure_ascii=False).encode(errors="replace").decode()
        reply = self._run(f"_call({self._owner}{hook}, _message)", {"_message": text})
        if isinstance(reply, str) and len(reply) > MAX_ANSWER:
            raise ComponentError("limit", f"{self.label}: {hook} returned over 8 MB.")
        try:  # a Contract can replace the prelude, so even the envelope is untrusted
            return dict(parse_json(str(reply), hook))
        except (TypeError, ValueError, InputError) as error:
            raise ComponentError("return_type", f"{self.label}: {hook} is unreadable.") from error

    def close(self) -> None:
        self._exit.close()

    def _run(self, code: str, inputs: dict[str, Any]) -> Any:
        try:
            return self._session.feed_run(code, inputs=inputs, print_callback=lambda *_: None)
        except (MontySyntaxError, MontyRuntimeError) as error:
            lines = [f.line for f in error.traceback() if f.filename == CONTRACT_FEED]
            where = f", line {self._program.lines.get(lines[-1], lines[-1])}" if lines else ""
            said = error.display("type-msg")[:300]
            said += advice(said)
            raise ComponentError(_code(error, said), f"{self.label}{where}: {said}") from error
        except MontyError as error:
            if re.search("SIG(KILL|TERM)", str(error)) and not getattr(error, "timed_out", False):
                raise SandboxKilled(f"{self.label}: its process was killed.") from error
            kind = "limit" if isinstance(error, MontyCrashedError) else "crash"
            raise ComponentError(kind, f"{self.label}: {error}") from error


def _code(error: MontyError, said: str) -> str:
    if isinstance(error, MontySyntaxError):
        return "syntax"
    if isinstance(error.exception(), TimeoutError | MemoryError | RecursionError):
        return "limit"
    return "not_deterministic" if UNSEEDED.search(said) else "crash"
