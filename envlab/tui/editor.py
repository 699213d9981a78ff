"""Text through the user's own editor."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from textual.app import App, SuspendNotSupported

from envlab.core.errors import InputError
from envlab.harness.files import read_text
from envlab.service.messages import ServiceMessage
from envlab.tui.connected import ConnectedApp


class Editor:
    """Sends an edit as the `message` of an id and a text. A refused one is kept."""

    def __init__(self, message: Callable[[int, str], ServiceMessage[int]]) -> None:
        self.message = message
        self.drafts = dict[int, str]()

    async def edit(self, lab: ConnectedApp, number: int, text: str, name: str) -> int | None:
        """Return the owner's answer, or None if the user was told why there is none."""
        try:
            self.drafts[number] = _edited(lab, self.drafts.get(number, text), name)
        except (InputError, OSError) as error:
            lab.warn(str(error))
            return None
        if answer := await lab.tell(self.message(number, self.drafts[number])):
            del self.drafts[number]
        return answer


def _edited(app: App[bool], text: str, name: str) -> str:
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
