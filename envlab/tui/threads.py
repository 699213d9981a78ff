"""Blocking calls, kept off the screen's thread."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


async def off_thread(function: Callable[..., T], *args: Any) -> T:
    """Like `asyncio.to_thread`, but quitting does not wait for a download or a long query."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function(*args))
        except Exception as error:  # raised again where it is awaited
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(future)
