"""Text through the user's own editor."""

import os
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual.app import App, SuspendNotSupported

from envlab.core.errors import InputError
from envlab.harness.files import read_text

if TYPE_CHECKING:
    from envlab.tui.app import Lab


class Editor:
    """Sends an edit with the owner's `command`. One that is refused is kept, to be mended."""

    def __init__(self, command: str) -> None:
        self.command, self.drafts = command, dict[int, str]()

    async def edit(self, lab: "Lab", number: int, text: str, name: str) -> Any:
        """The owner's answer, or None if the user was told why there is none."""
        try:
            self.drafts[number] = _edited(lab, self.drafts.get(number, text), name)
        except InputError as error:
            lab.complain(str(error))
            return None
        if answer := await lab.tell(self.command, number, self.drafts[number]):
            del self.drafts[number]
        return answer


def _edited(app: App[None], text: str, name: str) -> str:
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
