"""Real parts that a test needs. A missing one fails in CI and skips elsewhere."""

import importlib.util
import os
from pathlib import Path

import pytest

DATA = os.environ.get("ENVLAB_TEST_DATA") and Path(os.environ["ENVLAB_TEST_DATA"]).resolve()


def need(present, reason):
    if not present:
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason, allow_module_level=True)


def need_module(name):
    need(importlib.util.find_spec(name), f"{name} is not installed; `make install` installs it")


def needed(name):
    """The module, for the top of a file whose tests all need it."""
    need_module(name)
    return importlib.import_module(name)


def need_data(name):
    root = DATA
    need(root and Path(root, name).is_dir(), f"$ENVLAB_TEST_DATA has no {name} folder")
    return Path(root, name).resolve()


def need_model(name):
    from envlab.llm import files

    need(files.on_disk(name), f"{name} is not on disk; `envlab models pull {name}` fetches it")
    return name
