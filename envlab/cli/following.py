"""The command that a result names as the next."""

import shlex
from pathlib import Path


def command(*words: str | Path) -> str:
    """Return an envlab command, with paths from the working folder where they lie under it."""
    return shlex.join(["envlab", *map(_near, words)])


def take_model(session: Path) -> str:
    return command("export", session, "model", "--format", "model")


def _near(word: str | Path) -> str:
    if isinstance(word, Path) and word.is_relative_to(Path.cwd()):
        return str(word.relative_to(Path.cwd()))
    return str(word)
