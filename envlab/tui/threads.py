"""Blocking calls, kept off the screen's thread."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from envlab.core.threads import in_background

T = TypeVar("T")


async def off_thread(function: Callable[..., T], *args: Any) -> T:
    """Await a blocking call. Unlike with `asyncio.to_thread`, quitting does not wait."""
    return await asyncio.wrap_future(in_background(lambda: function(*args)))
