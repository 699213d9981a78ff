"""The formats that a session can be written in, and writing one without harm to other files."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from envlab.core.errors import InputError
from envlab.exchange import datasets, episodes, model, receipts, report, skills, stacks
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
    "model": model.folder,
}
# These raise `InputError` if a format's files would replace the user's own.
GUARDS: dict[str, Callable[[Path], None]] = {"model": model.require_replaceable}


def format_of(out: Path, given: str | None) -> str:
    """Return the format that was given, or else the one that the suffix names."""
    name = (given or out.suffix[1:]).lower()
    if name not in FORMATS:
        cause = f"There is no format {given!r}" if given else f"{out.name} could be any format"
        raise InputError(f"{cause}. Give --format {'|'.join(FORMATS)}.")
    return name


def export(read: Reader, session: Path, out: Path, format: str) -> Written:
    """Write a draft and move it, so that `out` changes only on success."""
    try:
        out = out.resolve()
        for own in (session, Path(f"{session}.wal")):
            if out == own.resolve() or (out.exists() and own.exists() and out.samefile(own)):
                raise InputError(f"{out} is the session itself. Export to another file.")
        if out.exists() and not (out.is_file() or out.is_dir()):
            raise InputError(f"{out} is no file or folder.")
        if format in GUARDS:
            GUARDS[format](out)
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".envlab-", dir=out.parent) as scratch:
            draft = Path(scratch, "draft")
            written = FORMATS[format](read, draft)
            if draft.is_dir():
                written.notes += _update_folder(read, draft, out)
            elif written.count:
                draft.replace(out)
                receipts.keep(read, session, out, format)
            elif out.is_file():
                written.notes.append(_withdraw_file(read, session, out, format))
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from error
    return written


def _update_folder(read: Reader, draft: Path, out: Path) -> list[str]:
    """Move a draft's files into a folder, and return what became of earlier exports there."""
    for file in sorted(filter(Path.is_file, draft.rglob("*"))):
        target = out / file.relative_to(draft)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    return stacks.remove_withdrawn(read, out) if out.is_dir() else []


def _withdraw_file(read: Reader, session: Path, out: Path, format: str) -> str:
    """With nothing to export, delete an earlier export that would go on being trained on."""
    if receipts.exists(read, session, out, format):
        out.unlink()
        return f"Removed {out}: the session no longer exports anything that it held."
    return f"{out} stays as it was. It does not hold what the session exports now."
