"""OpenEnv servers, each in a process of its own on a free port."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from tests.support import ENVLAB, ROOT


@contextmanager
def running(command, folder="."):
    """Yields the process, with the `url` that it has printed."""
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder, env=env) as process:
        try:
            process.url = json.loads(process.stdout.readline())["url"]
            yield process
        finally:
            process.terminate()


def serving(*words, folder="."):
    return running([*ENVLAB, "serve", *map(str, words), "--port", "0", "--json"], folder)


def foreign(name, folder="."):
    return running([sys.executable, "-m", "tests.openenv_servers", name], folder)


def generate(folder):
    """Has `openenv init` write its project into folder/echo. With no PATH it does not call uv."""
    command = [sys.executable, "-m", "openenv.cli", "init", "echo"]
    subprocess.run(command, cwd=folder, env={**os.environ, "PATH": ""}, check=True)
