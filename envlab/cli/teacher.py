"""`--teacher`: one word for whatever the user already has that can teach."""

import json
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated

import typer

from envlab.core.errors import InputError

Teacher = Annotated[
    str | None,
    typer.Option(
        metavar="WHO",
        help="Who teaches: LOGS.jsonl, FILE.py:FUNCTION, a server's URL or MODEL@URL, "
        "a local model, or a built-in teacher such as search.",
    ),
]
SCHEMES = ("http://", "https://")
NAMING = ("logs", "function", "model", "url")  # the keys by which a recipe names its teacher


def with_teacher(changes: Sequence[str] | None, who: str | None) -> list[str]:
    """Return the changes that `--teacher` stands for, and then those of `--set`."""
    changes = list(changes or ())
    if who is None:
        return changes
    keys = _keys(who, changes)
    own = [f"teacher.{key}-" for key in NAMING if key not in keys]
    own += [f"teacher.{key}={json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
    return own + changes


def _keys(who: str, changes: list[str]) -> dict[str, object]:
    from envlab.loop.finding import TEACHERS, is_file

    model, _, url = ("", "", who) if who.startswith(SCHEMES) else who.rpartition("@")
    if url.startswith(SCHEMES):
        return {"kinds": ["model"], "url": url, "model": model or _only_model(url, changes)}
    if is_file(who):
        return {"kinds": ["function"], "function": who}
    if who.endswith(".py"):
        raise InputError(f"Name the function too, as in --teacher {who}:NAME.")
    if who.lower().endswith((".jsonl", ".json", ".ndjson")):
        return {"kinds": ["logs"], "logs": who}
    if who in TEACHERS.names():
        return {"kinds": [who]}
    return {"kinds": ["model"], "model": who}


def _only_model(url: str, changes: list[str]) -> str:
    """Return the name of a server's one model, unless `--set` names one."""
    from envlab.harness.files import validate
    from envlab.llm.connection import Connection
    from envlab.llm.model import ModelSettings
    from envlab.llm.server_listing import ServerListing
    from envlab.recipe.loading import change

    given = change({}, [text for text in changes if text.startswith("teacher.")]).get("teacher", {})
    if "model" in given:
        return str(given["model"])
    role = {"url": url, "api_key_env": given.get("api_key_env")}
    with closing(Connection(validate(ModelSettings, role, "--teacher"))) as connection:
        names = [model.id for model in ServerListing(connection, "").models]
    if len(names) != 1:
        listed = ", ".join(names[:12]) or "none"
        raise InputError(
            f"Name the model, as in --teacher MODEL@{url}. The server lists: {listed}."
        )
    return names[0]
