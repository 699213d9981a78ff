"""Text through the user's own editor."""

import os
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from textual.app import App, SuspendNotSupported

from envlab.core.errors import InputError
from envlab.harness.files import read_text


def edit(app: App[None], text: str, name: str) -> str:
    editor = os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as paused:
        (path := Path(folder, name)).write_text(text, encoding="utf-8")
        with suppress(SuspendNotSupported):
            paused.enter_context(app.suspend())
        try:
            subprocess.run([*shlex.split(editor), path], check=True)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            paused.close()
            raise InputError(f"The editor `{editor}` failed. Set $EDITOR.") from error
        paused.close()
        return read_text(path)
