"""What a Contract's source declares, read without running it."""

import ast
import difflib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NoReturn

from pydantic import TypeAdapter, model_validator

from envlab.core.errors import ComponentError
from envlab.harness.files import Strict
from envlab.harness.stack import Contract

HOOKS = {
    "filter_action": ("action", "env_state"),
    "modify_transition": ("action", "response", "env_state"),
    "filter_observation": ("observation", "env_state"),
}
ADMISSIBLE = "filter_admissible"  # a hook of our own, which upstream's classes lack
VERIFIER = {"evaluate", "step", "reset", "reward", "success", "is_success"}
# Upstream's Rules inherits these from the environment that it wraps.
ENVIRONMENT = {"inner", "evaluate", "step", "reset", "observe", "get_env_state", "step_reward"}
EXTRAS = "EXTRAS"  # a global of this name is what `env_state.extras` starts as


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
        """Return whether a value has the parameter's type and lies in its range."""
        if self.min is None or self.max is None:
            return isinstance(value, str) and len(value) <= 200
        return type(value) in (int, type(self.default)) and bool(self.min <= value <= self.max)

    def __str__(self) -> str:
        if isinstance(self.default, str):
            return "a text of up to 200 characters"
        kind = "whole number" if isinstance(self.default, int) else "number"
        return f"a {kind} from {self.min} to {self.max}"


@dataclass(frozen=True)
class Outline:
    summary: str
    hooks: frozenset[str]
    params: dict[str, Param]
    is_class: bool
    unused: tuple[str, ...]  # a warning for each part of upstream's rules that never runs

    def bind(self, given: dict[str, Any], label: str) -> dict[str, Any]:
        """Return each parameter's value, or raise `ComponentError` for a wrong one."""
        for name, value in given.items():
            if name not in self.params:
                raise ComponentError("params", f"{label} has no parameter {name!r}.")
            if not self.params[name].accepts(value):
                wanted = self.params[name]
                raise ComponentError("params", f"{label}: {name} must be {wanted}, not {value!r}.")
        return {name: param.default for name, param in self.params.items()} | given


def parse(source: str, label: str) -> ast.Module:
    """Return a Contract's syntax tree, or raise `ComponentError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        line = error.lineno or source.partition("\0")[0].count("\n") + 1  # a NUL comes with none
        raise ComponentError("syntax", f"{label}, line {line}: {error.msg}.") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise ComponentError("syntax", f"{label} cannot be parsed: {error}.") from error


def rules_class(tree: ast.Module) -> ast.ClassDef | None:
    """Return the class that holds the hooks in upstream's form, if there is one."""
    return _classes(tree).get("_Rules")


def outline(contract: Contract, label: str) -> Outline:
    """Return a Contract's hooks and parameters, or raise `ComponentError`."""
    return _outline(contract.source, label, contract.from_upstream)


@lru_cache(256)
def _outline(source: str, label: str, from_upstream: bool) -> Outline:
    tree = parse(source, label)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if rules := rules_class(tree):
        used |= {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        functions = _methods(rules, _classes(tree))
        used |= {f.name for f in functions if f.name.startswith("_")}  # never meant as hooks
    else:
        functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    lenient = from_upstream and rules is not None
    unused = []
    # If something calls a function of that name, it is the Contract's own helper.
    known = HOOKS | ({} if rules or ADMISSIBLE in used else {ADMISSIBLE: ("commands", "env_state")})
    for function in functions:
        where = f"{label}, line {function.lineno}"
        if lenient and _retired(function.name, used):
            unused.append(f"{where}: {function.name} is no hook, so it never runs, as upstream.")
            continue
        if rules:
            _stays_inside(function, label)
        _check(function, ("self",) if rules else (), used, where, known)
    hooks = frozenset(function.name for function in functions) & frozenset(known)
    if not hooks:
        hint = " Upstream's class must be named _Rules." if not rules and "Rules" in used else ""
        said = f"{label} defines none of {', '.join(HOOKS)}.{hint}"
        if not lenient:
            raise ComponentError("unknown_hook", said)
        unused = unused or [said]
    summary = (ast.get_docstring(tree) or ast.get_docstring(rules or tree) or "").partition("\n")[0]
    return Outline(summary, hooks, _params(tree, label), rules is not None, tuple(unused))


def _retired(name: str, used: set[str]) -> bool:
    """Return whether nothing calls a method, here or upstream, and it is no misspelt hook."""
    known = name in {*used, *HOOKS, *VERIFIER, *ENVIRONMENT}
    return not (known or difflib.get_close_matches(name, HOOKS, cutoff=0.75))


def _classes(tree: ast.Module) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def _methods(rules: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> list[ast.FunctionDef]:
    """Return a class's methods, and those of its bases in the same source."""
    family = [classes.pop(rules.name)]
    for member in family:
        names = (base.id for base in member.bases if isinstance(base, ast.Name))
        family += [classes.pop(name) for name in names if name in classes]
    return [node for member in family for node in member.body if isinstance(node, ast.FunctionDef)]


def _stays_inside(method: ast.FunctionDef, label: str) -> None:
    """Refuse a method that reaches the environment, as only upstream allows."""

    def refuse(node: ast.stmt | ast.expr, said: str) -> NoReturn:
        raise ComponentError("outcome", f"{label}, line {node.lineno}: {said}")

    if method.name in ENVIRONMENT:
        refuse(method, f"a Contract cannot replace {method.name}().")
    for node in ast.walk(method):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Load()) if name in ENVIRONMENT:
                refuse(node, f"self.{name} reaches the environment, which a Contract cannot.")


def _check(
    function: ast.FunctionDef,
    first: tuple[str, ...],
    used: set[str],
    where: str,
    hooks: Mapping[str, tuple[str, ...]],
) -> None:
    name = function.name
    if name in hooks:
        wanted = (*first, *hooks[name])
        if len(function.args.args) != len(wanted):
            raise ComponentError("signature", f"{where}: expected {name}({', '.join(wanted)}).")
    elif name not in used:  # nothing calls it, so it was meant as a hook
        if name in VERIFIER:
            raise ComponentError("outcome", f"{where}: a Contract cannot replace {name}().")
        close = difflib.get_close_matches(name, hooks, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The hooks are {', '.join(hooks)}."
        raise ComponentError("unknown_hook", f"{where}: {name} is no hook. {hint}")


def _params(tree: ast.Module, label: str) -> dict[str, Param]:
    for node in tree.body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "PARAMS":
            try:
                return TypeAdapter(dict[str, Param]).validate_python(ast.literal_eval(node.value))
            except (ValueError, TypeError, RecursionError) as error:
                shape = '{"name": {"default": 1, "min": 0, "max": 9}}'
                raise ComponentError(
                    "params", f"{label}: PARAMS must look like {shape}."
                ) from error
    return {}
