"""A line of upstream's RL corpus: an ALFWorld game, one Setup, and one Rules around that."""

import re
from typing import Any

from pydantic import Field

from envlab.core.errors import InputError
from envlab.exchange.checkpoint import NO_CHAIN, rules, setup
from envlab.exchange.records import JsonObject, Loose
from envlab.exchange.rules import rules_code
from envlab.exchange.tasks import GAME, game_file, game_task
from envlab.harness.files import validate
from envlab.harness.outline import HOOKS
from envlab.harness.stack import Chain, Contract, Stack, Stage

RENAMED = {"_Mutation": "_Rules", "MutationLayer": "Rules"}
OLD_NAMES = rf"\b({'|'.join(RENAMED)})\b"


class CorpusCandidate(Loose):
    """Upstream's name for a Setup and a Rules together."""

    in_env_actions: Any = None
    rules_code: Any = None
    mutation_code: str | None = None  # in older files, with older names for the classes

    def around(self, base: Stack) -> Stack:
        """Return `base` inside this Setup and these Rules."""
        old = re.sub(OLD_NAMES, lambda name: RENAMED[name[0]], self.mutation_code or "")
        if old.strip() and self.rules_code and self.rules_code not in (old, self.mutation_code):
            raise InputError("it has both rules_code and mutation_code. Keep one of them.")
        return base.wrap(*setup(self.in_env_actions), *rules(old.strip() or self.rules_code))


class CorpusLine(CorpusCandidate):
    game_file: str = Field(max_length=4096)


def read(record: JsonObject) -> Stack:
    """Return a corpus line's stack."""
    line = validate(CorpusLine, record, "corpus")
    task = game_task(line.game_file)
    if not (line.game_file.endswith(GAME) and re.fullmatch("[^/]+/[^/]+/[^/]+", task)):
        raise InputError(f"game_file must end in SPLIT/TASK/TRIAL/{GAME}.")
    for key in record.keys() - CorpusLine.model_fields.keys():
        if not (line.rules_code or line.mutation_code) and _holds_rules(record[key]):
            raise InputError(f"its rule stands under {key!r:.40}. Put it under rules_code.")
        if not line.in_env_actions and _holds_actions(record[key]):
            raise InputError(f"its Setup stands under {key!r:.40}. Put it under in_env_actions.")
    return line.around(Stack(benchmark="alfworld", task=task))


def write(stack: Stack) -> JsonObject:
    """Return a stack as a corpus line, or raise `InputError` if it does not fit one."""
    if any(isinstance(component, Chain) for component in stack.components):
        raise InputError(NO_CHAIN)
    if stack.benchmark != "alfworld":
        raise InputError("a corpus holds only ALFWorld games. Export checkpoints.")
    if any(isinstance(component, Contract) for component in stack.components[:-1]):
        raise InputError("a corpus holds one Contract a game, outermost. Export checkpoints.")
    stages = [c for c in stack.components if isinstance(c, Stage)]
    return {
        "game_file": game_file(stack.task),
        "rules_code": "".join(rules_code(c) for c in stack.components if isinstance(c, Contract)),
        "in_env_actions": [vars(action) for stage in stages for action in stage.actions],
    }


def _holds_rules(value: object) -> bool:
    return any(f"def {hook}" in str(value) for hook in HOOKS)


def _holds_actions(value: object) -> bool:
    match value:
        case [{"name": _, "kwargs": _}, *_]:
            return True
    return False
