"""Prompt templates, which fail on a missing name."""

from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

CUT = " […] "


def render(package: str, name: str, **values: Any) -> str:
    """Render a template from a package's `prompts` folder."""
    return _environment(package).get_template(f"{name}.jinja").render(values).strip()


@cache
def _environment(package: str) -> Environment:
    loader = PackageLoader(package, "prompts")
    return Environment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, auto_reload=False
    )


def clip(text: str, tokens: int, count: Callable[[str], int]) -> str:
    """Return `text`, with its middle cut out if that is needed to fit `tokens`."""
    keep = min(len(text), 8 * max(0, tokens))
    while True:
        half = keep // 2
        short = text if keep == len(text) else text[:half] + CUT + text[len(text) - half :]
        used = count(short)
        if used <= tokens or not half:
            return short
        keep = int(keep * 0.95 * tokens / used)
