"""Runs a Contract's code in pydantic-monty: no files, network, clock or host objects."""

import atexit
import json
import os
import re
from contextlib import ExitStack
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic_monty import Monty, MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

from envlab.core.errors import ComponentError, InputError

SECONDS = 1.0  # a hook call
MEMORY = 128 * 2**20
MAX_REPLY = 8_000_000
PRELUDE = files("envlab.harness").joinpath("prelude.txt").read_text()
# The only ways to differ under one seed. The sandbox withholds them, and says so in these words.
UNSEEDED = re.compile(r"'(time|date|datetime|os\.urandom)\b.*is not supported")
CONTRACT_FEED = "<python-input-1>"  # what the sandbox calls the code after the prelude


@cache
def _started() -> tuple[int, Monty]:
    stack = ExitStack()
    atexit.register(stack.close)
    pool = Monty(min_processes=0, max_processes=4096, request_timeout=30)
    return os.getpid(), stack.enter_context(pool)


def _pool() -> Monty:
    pid, pool = _started()
    if pid != os.getpid():  # its threads did not come along, so a call would hang
        raise InputError('The sandbox does not survive a fork. Start processes with "spawn".')
    return pool


class Sandbox:
    """One Contract in one episode. Only JSON text goes in and out."""

    def __init__(self, label: str, source: str, params: dict[str, Any], seed: str) -> None:
        self.label = label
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
            self._run(PRELUDE, {"params": params})
            self._run(source + "\nNone", {})
        except ComponentError:
            self.close()
            raise

    def call(self, hook: str, message: dict[str, Any]) -> dict[str, Any]:
        reply = self._run(f"_call({hook}, _message)", {"_message": json.dumps(message)})
        if isinstance(reply, str) and len(reply) > MAX_REPLY:
            raise ComponentError("limit", f"{self.label}: {hook} returned over 8 MB.")
        try:  # a Contract can replace the prelude, so even the envelope is untrusted
            return dict(json.loads(reply))
        except (TypeError, ValueError, RecursionError) as error:
            raise ComponentError("return_type", f"{self.label}: {hook} is unreadable.") from error

    def close(self) -> None:
        self._exit.close()

    def _run(self, code: str, inputs: dict[str, Any]) -> Any:
        try:
            return self._session.feed_run(code, inputs=inputs, print_callback=lambda *_: None)
        except (MontySyntaxError, MontyRuntimeError) as error:
            lines = [f.line for f in error.traceback() if f.filename == CONTRACT_FEED]
            where = f", line {lines[-1]}" if lines else ""
            said = error.display("type-msg")[:300]
            raise ComponentError(_code(error, said), f"{self.label}{where}: {said}") from error
        except MontyError as error:
            kind = "limit" if isinstance(error, MontyCrashedError) else "crash"
            raise ComponentError(kind, f"{self.label}: {error}") from error


def _code(error: MontyError, said: str) -> str:
    if isinstance(error, MontySyntaxError):
        return "syntax"
    if isinstance(error.exception(), TimeoutError | MemoryError | RecursionError):
        return "limit"
    return "not_deterministic" if UNSEEDED.search(said) else "crash"
