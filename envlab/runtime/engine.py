"""The Docker engine that `DOCKER_HOST`, or else the current Docker context, names."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

import docker
from docker.context import ContextAPI
from docker.errors import DockerException

from envlab.core.errors import BenchmarkError, InputError

FAILURES = (DockerException, OSError)  # the errors of `requests` are OSErrors
LIMITS = {"MemoryLimit": "memory", "CpuCfsQuota": "CPU", "PidsLimit": "processes"}


def client() -> docker.DockerClient:
    """Return a new connection to an engine that answers. The caller closes it."""
    address = _address()
    try:
        engine = docker.from_env(timeout=10, max_pool_size=32)
    except FAILURES as error:
        if "Permission denied" in str(error):
            cure = "Join the docker group, or use a rootless engine."
            raise InputError(f"You may not use the Docker engine at {address}. {cure}") from error
        raise InputError(
            f"No Docker engine answers at {address}. "
            "Start one, or name another with $DOCKER_HOST or `docker context use`."
        ) from error
    engine.api.timeout = 300  # a commit or a removal is slow on a busy disk
    return engine


def diagnose() -> tuple[bool, str]:
    """Return whether containers can run with their limits, and a line that says so or why not."""
    try:
        with closing(client()) as engine, blamed():
            info = engine.info()
    except (InputError, BenchmarkError) as error:
        return False, str(error)
    found = f"Docker {info['ServerVersion']} at {_address()}"
    if info["OSType"] != "linux":
        return False, f"{found} runs {info['OSType']} containers. Switch it to Linux containers."
    if ignored := ", ".join(name for key, name in LIMITS.items() if not info.get(key)):
        return False, f"{found} ignores limits on {ignored}. Delegate cgroup v2 controllers to it."
    return True, found


@contextmanager
def blamed() -> Iterator[None]:
    """Turn a failure of the engine into `BenchmarkError`, so that the episode is no loss."""
    try:
        yield
    except FAILURES as error:
        raise BenchmarkError(f"The Docker engine failed: {error}") from error


def _address() -> str:
    if host := os.environ.get("DOCKER_HOST"):
        return host
    # Given an unknown context, the SDK would fall back to the default engine in silence.
    if context := ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT")):
        return str(context.Host)
    raise InputError("The current Docker context does not exist. `docker context ls` lists them.")
