"""Has glibc keep freed memory while a CPU trains. Fresh pages cost a sixth of an update's time."""

import ctypes
import platform

TRIM_THRESHOLD = -1  # mallopt's names for its settings
MMAP_THRESHOLD = -3
MOST_MMAP_THRESHOLD = 2**25
USUAL_TRIM_THRESHOLD = 2 * MOST_MMAP_THRESHOLD


def keep_freed_memory() -> None:
    """Reuse what one update frees in the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(MMAP_THRESHOLD, MOST_MMAP_THRESHOLD)


def return_freed_memory() -> None:
    """Give it back to the system, now and from now on."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(TRIM_THRESHOLD, USUAL_TRIM_THRESHOLD)
        libc.malloc_trim(0)
