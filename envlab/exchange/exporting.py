"""The formats that a session can be written in, and writing one without harm to other files."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from envlab.core.errors import InputError
from envlab.exchange import datasets, episodes, report, skills, stacks
from envlab.exchange.written import Written
from envlab.store import Reader

# Each makes a file or a folder of files at the path that it is given.
FORMATS: dict[str, Callable[[Reader, Path], Written]] = {
    "stacks": stacks.stack_files,
    "checkpoints": stacks.checkpoints,
    "corpus": stacks.corpus_lines,
    "skills": skills.bank,
    "jsonl": episodes.jsonl,
    "parquet": episodes.parquet,
    "chat": datasets.chat,
    "preference": datasets.preference,
    "html": report.html,
}


def format_of(out: Path, given: str | None) -> str:
    """Return the format that was given, or else the one that the suffix names."""
    name = (given or out.suffix[1:]).lower()
    if name not in FORMATS:
        cause = f"There is no format {given!r}" if given else f"{out.name} could be any format"
        raise InputError(f"{cause}. Give --format {'|'.join(FORMATS)}.")
    return name


def export(read: Reader, session: Path, out: Path, format: str) -> Written:
    """Write a draft and move it, so that `out` changes only on success, and if not empty."""
    try:
        out = out.resolve()
        for own in (session, Path(f"{session}.wal")):
            if out == own.resolve() or (out.exists() and own.exists() and out.samefile(own)):
                raise InputError(f"{out} is the session itself. Export to another file.")
        if out.exists() and not (out.is_file() or out.is_dir()):
            raise InputError(f"{out} is no file or folder.")
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".envlab-", dir=out.parent) as scratch:
            written = FORMATS[format](read, draft := Path(scratch, "draft"))
            if written.count and draft.is_dir():
                out.mkdir(exist_ok=True)
                for file in list(draft.iterdir()):
                    file.replace(out / file.name)
            elif written.count:
                draft.replace(out)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from error
    return written
