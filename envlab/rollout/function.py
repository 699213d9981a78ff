"""A user's policy function, named as `FILE.py:NAME`."""

from pathlib import Path
from typing import cast

from envlab.core import local_code
from envlab.core.boundary import blaming
from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.rollout.turn import PolicyFunction


def file_of(named: str) -> Path:
    """Return the function's file, or raise `InputError`."""
    if not (file := expanded(named.rpartition(":")[0])).is_file():
        raise InputError(f"Expected FILE.py:NAME with a file that exists, not {named}.")
    return file


def load(named: str) -> PolicyFunction:
    """Run the file, and return the function."""
    file = file_of(named)
    name = named.rpartition(":")[2]
    with blaming(lambda said: InputError(f"{file} raised {said}")):
        function = local_code.run(file.resolve(), "user_policy").get(name)
    if not callable(function):
        raise InputError(f"{file} has no function {name}.")
    return cast(PolicyFunction, function)
