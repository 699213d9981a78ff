"""TextWorld's PDDL engine with its repeated parsing memoised. A test holds it to the plain one."""

import fcntl
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import fast_downward
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
from textworld import EnvInfos
from textworld.envs.pddl import PddlEnv, textgen
from textworld.envs.pddl.logic.parser import PddlLogicParser
from textworld.envs.pddl.textgen.parser import CSGParser
from textworld.logic import Rule

KEPT, STORED = 16, 1024  # translations of games: in memory, and on disk at about 1 MB each


def plain() -> Any:
    """Return TextWorld's engine as ALFWorld sets it up."""
    return AlfredDemangler(PddlEnv(EnvInfos(admissible_commands=True, won=True)))


def fast() -> Any:
    """Return the same engine, with its parsing memoised in this process."""
    _memoise()
    engine = plain()
    engine.unwrapped.downward_lib.load_sas_replan = lambda _: None  # only for the planner
    return engine


@lru_cache(1)
def _memoise() -> None:
    translate = lru_cache(KEPT)(partial(_translate_once, fast_downward.pddl2sas))

    def copy_context(context: dict[str, Any]) -> dict[str, Any]:
        copies = {name: dict(context[name]) for name in ("variables", "mapping")}
        return {**context, **copies}

    # The second, optimised translation serves only the planner, which is never asked.
    fast_downward.pddl2sas = lambda domain, problem, **_: translate(domain, problem)
    textgen.copy_context = copy_context
    textgen.deepcopy = _copy_symbols
    CSGParser.parse = lru_cache(4096)(CSGParser.parse)
    PddlLogicParser.parse = lru_cache(16)(PddlLogicParser.parse)
    Rule.parse_conjunctive_query = lru_cache(1024)(Rule.parse_conjunctive_query)
    grammar = textgen.ContextSensitiveGrammar
    grammar.derive = _derive_once(grammar.derive)


def _derive_once(derive: Callable[..., str]) -> Callable[..., str]:
    """Word the opening and each command once a game. Only feedback depends on what has moved."""
    texts: WeakKeyDictionary[Any, dict[Any, str]] = WeakKeyDictionary()  # by a game's grammar

    def derive_once(grammar: Any, start: str, context: dict[str, Any]) -> str:
        if "#" in start and start != "#intro#":
            return derive(grammar, start, context)
        known = texts.setdefault(grammar, {})
        used = _words(start)
        key = start, *(value.name for own, value in context["mapping"].items() if own.name in used)
        if key not in known:
            known[key] = derive(grammar, start, context)
        return known[key]

    return derive_once


@lru_cache(256)
def _words(template: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", template))


def _copy_symbols(value: Any) -> Any:
    """Copy symbols with those inside them, but not their contexts, which are always replaced."""
    if isinstance(value, list):
        return [_copy_symbols(symbol) for symbol in value]
    if not isinstance(value, textgen.Symbol):
        return value
    symbol = object.__new__(type(value))
    vars(symbol).update({name: _copy_symbols(field) for name, field in vars(value).items()})
    return symbol


def _translate_once(translate: Callable[[str, str], Any], domain: str, problem: str) -> Any:
    """Translate a game once for all workers, since that is most of its load time."""
    if not (folder := os.environ.get("ENVLAB_SHARED")):
        return translate(domain, problem)
    name = hashlib.sha256((domain + problem).encode()).hexdigest()
    path = Path(folder, f"{int(name, 16) % STORED}.sas")
    sys.argv = ["translate.py", "domain", "task"]  # the translator reads these on import
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if (kept := file.read()).endswith(name.encode()):  # written last, so the rest is whole
            return pickle.loads(kept)
        translation = translate(domain, problem)
        file.truncate(0)
        file.write(pickle.dumps(translation) + name.encode())
        return translation
