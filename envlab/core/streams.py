"""Keeps what other people's code prints away from a program's own output."""

import os
import sys
from functools import cache
from typing import TextIO


@cache
def reserve_stdout() -> TextIO:
    """Return the real standard output. Whatever else is written there goes to stderr from now on.

    It moves the file descriptor, so native code and child processes are covered too.
    """
    sys.stdout.flush()
    real = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return real
