"""Runs another program to its end, and turns its failure into a message."""

import os
import re
import subprocess
from pathlib import Path

from envlab.core.errors import InputError


def run_program(failure: str, *command: str | Path, **variables: str) -> str:
    """Return its output, or raise `InputError` with `failure` and the program's last error."""
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        env={**os.environ, **variables},
    )
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit code {done.returncode}"]
        errors = [line for line in lines if re.match(r"ERROR|[\w.]*Error\b", line)]
        raise InputError(f"{failure}: {(errors or lines)[-1][:300]}")
    return done.stdout
