"""Writing a file whole or not at all, and telling a full disk from other failures."""

import errno
import os
import re
import uuid
from pathlib import Path

# DuckDB and safetensors have errors of their own, which quote the system's words.
NO_ROOM = [
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "No usable temporary directory",  # `tempfile` has failed to write a few bytes to each
    r"\d+ requested and \d+ written",  # NumPy's words
]


def write_whole(path: Path, text: str) -> None:
    """Write a text file. If that fails, the path holds what it held before."""
    target = path.resolve()
    draft = target.with_name(f".envlab-{uuid.uuid4().hex}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def lack_of_room(error: BaseException) -> str | None:
    """Return the words of the failed write, if a full disk is behind an error."""
    cause: BaseException | None = error
    while cause is not None:
        if any(re.search(pattern, str(cause)) for pattern in NO_ROOM):
            return str(cause)
        cause = cause.__cause__ or cause.__context__
    return None
