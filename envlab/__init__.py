"""envlab: find what a local model is bad at, and wrap a benchmark so that it teaches that.

The names below are the public Python API. They load on first use, so that `envlab.core`
imports with the standard library alone and the command line starts quickly.
"""

import logging
from importlib import import_module
from typing import Any

logging.getLogger(__name__).addHandler(logging.NullHandler())  # or warnings would go to stderr

_EXPORTS = {
    "core.records": "About Action Evaluation Observation Parameter Picture Task Tool Transition",
    "core.environment": "Environment Replayed",
    "core.errors": "BenchmarkError EnvlabError InputError",
    "harness.stack": "Chain Condition Contract Stack Stage",
    "harness.library": "contract",
    "harness.game": "Episode",
    "runtime.contained": "Contained",
    "runtime.images": "Image",
    "runtime.shell": "CommandResult Shell",
    "rollout.turn": "Turn",
    "recipe.loading": "load_recipe",
    "recipe.writing": "save_recipe",
    "rigger.review": "Decision",
    "api": "Session compare export judge make_env play read_session roll_out score",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'envlab' has no attribute {name!r}")
    return getattr(import_module(f"envlab.{_HOMES[name]}"), name)
