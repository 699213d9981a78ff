"""Someone else's agent as the policy: a program that calls the episode's tools through MCP."""

import os
import shutil
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from envlab.core import local_code
from envlab.core.credentials import key_in
from envlab.core.digests import digest
from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.core.records import Action
from envlab.llm import files
from envlab.llm.models import Models
from envlab.llm.reply import Reply
from envlab.rollout.policy import PolicySettings
from envlab.rollout.turn import Turn

PARALLEL = 4  # programs at once, unless `policy.parallel` says otherwise


class CommandPolicy:
    model = None

    def __init__(self, settings: PolicySettings, models: Models) -> None:
        assert settings.command
        require(settings.command)
        self.settings = settings
        self.parallel = settings.parallel or PARALLEL
        served = models.digest(settings) if settings.url else None
        content = digest(list(map(_identity, settings.command)), served)
        self.hash = f"{name_of(settings.command)}@{content}"

    def act(self, turn: Turn, cancelled: threading.Event) -> tuple[Action, Reply]:
        from envlab.rollout.command.agent import RunningAgent  # it needs the extra

        agent = turn.scope.held(
            RunningAgent, lambda: RunningAgent(self.settings, self._variables())
        )
        action = agent.next_action(turn)
        return action, Reply(str(action), str(action), "", skills=tuple(s.id for s in turn.skills))

    def _variables(self) -> dict[str, str]:
        """Return the user's own environment, with the recipe's server if it names one."""
        settings = self.settings
        variables = dict(os.environ)
        if settings.url:
            # The user's own key is for another server, so it never goes to this one.
            key = key_in(settings.api_key_env, "api_key_env") if settings.api_key_env else "none"
            variables |= {"OPENAI_BASE_URL": settings.url, "OPENAI_API_KEY": key}
            variables["ENVLAB_MODEL"] = settings.model
        return variables


def require(command: Sequence[str]) -> None:
    """Raise `InputError` if a command cannot be run here."""
    if not find_spec("mcp"):
        raise missing_extra("A program as the policy", "mcp")
    if not shutil.which(command[0]):
        raise InputError(f"policy.command names {command[0]}, which is no program that can be run.")
    for word in command[1:]:
        if word.endswith(".py") and " " not in word and not os.path.isfile(word):  # noqa: PTH113
            raise InputError(f"policy.command names {word}, which does not exist.")


def name_of(command: Sequence[str]) -> str:
    """Return the name by which a user knows a command: that of its last file."""
    named = [word for word in command if os.path.isabs(word)]  # noqa: PTH117
    return Path((named or command[:1])[-1]).name.replace("@", "")


def _identity(word: str) -> str:
    """A file counts by its content, and an installed program, such as Python, by its name."""
    if not (os.path.isabs(word) and os.path.isfile(word)):  # noqa: PTH113, PTH117
        return word
    path = Path(word)
    if path.suffix == ".py":
        return local_code.hash_of(path)
    return path.name if path.is_symlink() else files.digest(path)
