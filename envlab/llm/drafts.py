"""Room for large files that are still being written. Neither a kill nor a full disk leaves any."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from envlab.core.errors import InputError

NEARLY_FULL = 2**24  # bytes


@contextmanager
def folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder inside `parent`, to one process at a time.

    Its turn shows that the drafts which are there belong to a process that was killed.
    """
    drafts = parent / "drafts"
    with writing(parent), FileLock(parent / "drafts.lock"):
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir(exist_ok=True)
        try:
            # A new name each time, since a killed process may have left its converter running.
            yield Path(tempfile.mkdtemp(dir=drafts))
        except InputError as error:  # another program tells of a full disk in its own words
            if shutil.disk_usage(parent).free < NEARLY_FULL:
                raise InputError(f"The disk of {parent} is full. Make room on it.") from error
            raise
        finally:
            shutil.rmtree(drafts, ignore_errors=True)


@contextmanager
def writing(parent: Path) -> Iterator[None]:
    """Make a folder, and turn a failure to write in it into `InputError`."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"Could not write in {parent}: {error}. Check that its disk is not full."
        ) from error
