"""Blocking calls, kept off the screen's thread."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from envlab.core.threads import in_background

T = TypeVar("T")


async def off_thread(function: Callable[..., T], *args: Any) -> T:
    """Like `asyncio.to_thread`, but quitting does not wait for a download or a long query."""
    return await asyncio.wrap_future(in_background(lambda: function(*args)))
