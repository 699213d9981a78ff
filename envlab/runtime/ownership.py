"""Marks containers and snapshots as this process's, and removes those whose owner has ended."""

import atexit
import os
import socket
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import psutil

from envlab.core.digests import digest_bytes
from envlab.core.errors import InputError
from envlab.runtime import engine

LABEL = "envlab.owner"
NAMESPACE = "envlab.namespace"
PATIENCE = 1.0  # seconds to wait for a removal on the way out; the engine finishes it alone


def labels() -> dict[str, str]:
    """Return the labels that mark a container as this process's."""
    return {LABEL: f"{os.getpid()}@{socket.gethostname()}", NAMESPACE: _namespace()}


@cache
def take_over() -> None:
    """Clear up after crashed runs, and arrange to clear up after this one. Runs once."""
    _reap(leaving=False)
    atexit.register(_leave)


def _leave() -> None:
    with suppress(InputError, *engine.FAILURES):  # the next start sees to what is left
        _reap(leaving=True)


def _reap(*, leaving: bool) -> None:
    with closing(engine.client()) as client:
        api = client.api
        ours = {"label": LABEL}
        if leaving:
            api.timeout = PATIENCE
        for listing, remove in [
            (api.containers, api.remove_container),
            (api.images, api.remove_image),
        ]:
            for found in listing(all=True, filters=ours):  # newest first, so children go first
                if found["Labels"].get(NAMESPACE) != _namespace():
                    continue  # its owner's process id means nothing here
                owner = found["Labels"][LABEL]
                if (leaving and owner == labels()[LABEL]) or _ended(owner):
                    with suppress(*engine.FAILURES):  # another run may be removing it too
                        remove(found["Id"], force=True)


def _namespace() -> str:
    """Name the processes that this one can see. A dev container may share its host's name."""
    parts = []
    with suppress(OSError):  # macOS has neither
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
        parts.append(Path("/etc/machine-id").read_text())
    return digest_bytes(" ".join(parts).encode())


def _ended(owner: str) -> bool:
    """Return whether an owner on this machine has ended. Other machines' are left alone."""
    pid, _, host = owner.partition("@")
    return host == socket.gethostname() and pid.isdecimal() and not psutil.pid_exists(int(pid))
