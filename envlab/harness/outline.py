"""What a Contract's source declares, read without running it."""

import ast
import difflib
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from pydantic import TypeAdapter, model_validator

from envlab.core.errors import ComponentError
from envlab.harness.files import Strict

HOOKS = {
    "filter_action": ("action", "env_state"),
    "modify_transition": ("action", "response", "env_state"),
    "filter_observation": ("observation", "env_state"),
}
VERIFIER = {"evaluate", "step", "reset", "reward", "success", "is_success"}


class Param(Strict):
    """A number between `min` and `max`, or a text, which may be a `verb` of the benchmark."""

    default: int | float | str
    min: int | float | None = None
    max: int | float | None = None
    harder: Literal["up", "down"] | None = None  # marks the strength that the rigger tunes
    verb: bool = False

    @model_validator(mode="after")
    def _bounded(self) -> "Param":
        if not isinstance(self.default, str) and (self.min is None or self.max is None):
            raise ValueError("a number needs min and max")
        return self

    def accepts(self, value: Any) -> bool:
        if self.min is None or self.max is None:
            return isinstance(value, str) and len(value) <= 200
        return type(value) in (int, type(self.default)) and bool(self.min <= value <= self.max)

    def __str__(self) -> str:
        if isinstance(self.default, str):
            return "a text of up to 200 characters"
        return f"a {'whole ' * isinstance(self.default, int)}number from {self.min} to {self.max}"


@dataclass(frozen=True)
class Outline:
    summary: str
    hooks: frozenset[str]
    params: dict[str, Param]

    def bind(self, given: dict[str, Any], label: str) -> dict[str, Any]:
        for name, value in given.items():
            if name not in self.params:
                raise ComponentError("params", f"{label} has no parameter {name!r}.")
            if not self.params[name].accepts(value):
                wanted = self.params[name]
                raise ComponentError("params", f"{label}: {name} must be {wanted}, not {value!r}.")
        return {name: param.default for name, param in self.params.items()} | given


@lru_cache(256)
def outline(source: str, label: str) -> Outline:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError as error:
        raise ComponentError("syntax", f"{label}, line {error.lineno}: {error.msg}.") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise ComponentError("syntax", f"{label} cannot be parsed: {error}.") from error
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for function in functions:
        _check(function, used, f"{label}, line {function.lineno}")
    hooks = frozenset(function.name for function in functions) & frozenset(HOOKS)
    if not hooks:
        raise ComponentError("unknown_hook", f"{label} defines none of {', '.join(HOOKS)}.")
    summary = (ast.get_docstring(tree) or "").partition("\n")[0]
    return Outline(summary, hooks, _params(tree, label))


def _check(function: ast.FunctionDef, used: set[str], where: str) -> None:
    name = function.name
    if name in HOOKS:
        if len(function.args.args) != len(HOOKS[name]):
            raise ComponentError(
                "signature", f"{where}: expected {name}({', '.join(HOOKS[name])})."
            )
    elif name not in used:  # nothing calls it, so it was meant as a hook
        if name in VERIFIER:
            raise ComponentError("outcome", f"{where}: a Contract cannot replace {name}().")
        close = difflib.get_close_matches(name, HOOKS, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The hooks are {', '.join(HOOKS)}."
        raise ComponentError("unknown_hook", f"{where}: {name} is no hook. {hint}")


def _params(tree: ast.Module, label: str) -> dict[str, Param]:
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "PARAMS":
            try:
                return TypeAdapter(dict[str, Param]).validate_python(ast.literal_eval(node.value))
            except (ValueError, TypeError) as error:
                shape = '{"name": {"default": 1, "min": 0, "max": 9}}'
                raise ComponentError(
                    "params", f"{label}: PARAMS must look like {shape}."
                ) from error
    return {}
