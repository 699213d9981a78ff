"""TextWorld's PDDL engine with its repeated parsing memoised. A test holds it to the plain one."""

import copy
from functools import lru_cache
from typing import Any

import fast_downward
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
from textworld import EnvInfos
from textworld.envs.pddl import PddlEnv, logic, textgen
from textworld.logic import Rule


def plain() -> Any:
    return AlfredDemangler(PddlEnv(EnvInfos(admissible_commands=True, won=True)))


def fast() -> Any:
    _memoise()
    return plain()


@lru_cache(1)
def _memoise() -> None:
    translate = lru_cache(16)(fast_downward.pddl2sas)
    parse = lru_cache(4096)(textgen._parse_and_convert)

    def copy_context(context: dict[str, Any]) -> dict[str, Any]:
        copies = {name: dict(context[name]) for name in ("variables", "mapping")}
        return {**context, **copies}

    # The second, optimised translation serves only the planner, which is never asked.
    fast_downward.pddl2sas = lambda domain, problem, **_: translate(domain, problem)
    textgen._parse_and_convert = lambda *args, **kwargs: copy.deepcopy(parse(*args, **kwargs))
    textgen.copy_context = copy_context
    logic._parse_and_convert = lru_cache(16)(logic._parse_and_convert)
    Rule.parse_conjunctive_query = lru_cache(1024)(Rule.parse_conjunctive_query)
