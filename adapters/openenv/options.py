"""A recipe's `[benchmark.options]` for an OpenEnv server."""

import re
from typing import Any

from pydantic import Field, field_validator

from envlab.core.credentials import without_credentials
from envlab.harness.files import Strict
from envlab.llm.server_url import ServerUrl

SECRET_NAME = re.compile(r"(api_?key|password|(^|_)(token|secret)|(secret|access)_key)$", re.I)


class Options(Strict):
    url: ServerUrl | None = None
    api_key_env: str = ""
    sessions: int = Field(1, ge=1, le=256)
    port: int = Field(8000, ge=1, le=65535)
    variables: dict[str, str] = Field(default_factory=dict)
    secrets: tuple[str, ...] = ()  # names of variables that an image's server gets from here
    seconds: float = Field(120, gt=0)
    reset_options: dict[str, Any] = Field(default_factory=dict)
    tasks_differ: bool = False  # even where their first observations do not show it
    observation: str | None = None
    success: str | None = None
    instructions: str | None = None
    max_steps: int | None = Field(None, ge=1)

    @field_validator("variables", "reset_options")
    @classmethod
    def _no_secret_in_a_url(cls, values: dict[str, Any]) -> Any:
        return without_credentials(values)

    @field_validator("variables")
    @classmethod
    def _no_secret_variable(cls, variables: dict[str, str]) -> dict[str, str]:
        for name in variables:
            if SECRET_NAME.search(name):
                raise ValueError(
                    f"the session would store {name}. "
                    "Set it in your environment, and list its name in options.secrets"
                )
        return variables
