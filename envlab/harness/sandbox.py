"""Runs a Contract's code in pydantic-monty: no files, network, clock or host objects."""

import ast
import atexit
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, lru_cache
from importlib.resources import files
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

from pydantic_monty import Monty, MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

from envlab.core.errors import ComponentError, InputError
from envlab.core.loading import MAX_ANSWER
from envlab.harness.files import parse_json
from envlab.harness.outline import parse, rules_class

SECONDS = 1.0  # a hook call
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
        code, self._owner = _prepared(source, label)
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
            self._run(code + "\nNone", {})
            if self._owner:
                self._run("_the_rules = _Rules(inner=None)", {})
        except ComponentError:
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
            where = f", line {lines[-1]}" if lines else ""
            said = error.display("type-msg")[:300]
            raise ComponentError(_code(error, said), f"{self.label}{where}: {said}") from error
        except MontyError as error:
            kind = "limit" if isinstance(error, MontyCrashedError) else "crash"
            raise ComponentError(kind, f"{self.label}: {error}") from error


@lru_cache(256)
def _prepared(source: str, label: str) -> tuple[str, str]:
    """Return the code to run, and what stands before a hook's name in a call."""
    tree = parse(source, label)
    code = source.encode()
    starts = [0, *accumulate(map(len, code.splitlines(keepends=True)))]
    # Edited in place and from the end, so that an error's line is the one that its author sees.
    edits = sorted(_lacking(tree), key=lambda e: (e[0].lineno, e[0].col_offset), reverse=True)
    for node, text in edits:
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        if isinstance(node, ast.Name):  # a static method becomes one that ignores its instance
            code = code[: start - 1] + code[end:].replace(b"(", text.encode(), 1)
        else:
            lines = "\n" * ((node.end_lineno or 0) - node.lineno)
            code = code[:start] + f"({text}{lines})".encode() + code[end:]
    return code.decode(), "_the_rules." if rules_class(tree) else ""


def _lacking(tree: ast.Module) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """Yield each node that the sandbox cannot run, with the text that replaces it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("envharness"):
            yield node, "None"  # the prelude has bound these names
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        bases = ", ".join(base.id for base in owner.bases if isinstance(base, ast.Name))
        static = set()
        for method in (node for node in owner.body if isinstance(node, ast.FunctionDef)):
            match method.decorator_list, method.args.args:
                case [ast.Name(id="staticmethod") as decorator], _:
                    static.add(method.name)
                    yield decorator, "(_, "
                case _, [ast.arg(arg=self), *_]:
                    for node in ast.walk(method):
                        match node:
                            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))):
                                yield node, f"_inherited([{bases}], {node.attr!r}, {self})"
        for node in ast.walk(tree) if static else ():
            match node:
                case ast.Attribute(value=ast.Name(id=owner.name)) if node.attr in static:
                    yield node, f"_inherited([{owner.name}], {node.attr!r}, None)"


def _code(error: MontyError, said: str) -> str:
    if isinstance(error, MontySyntaxError):
        return "syntax"
    if isinstance(error.exception(), TimeoutError | MemoryError | RecursionError):
        return "limit"
    return "not_deterministic" if UNSEEDED.search(said) else "crash"
