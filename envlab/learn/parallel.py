"""Work on several tasks at once, so that their requests reach the model as one batch."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from envlab.rollout.job import Job

T = TypeVar("T")
R = TypeVar("R")


def each(work: Callable[[T], R], items: Sequence[T], width: int, job: Job, said: str) -> list[R]:
    """Return `work` of each item, and report "3 of 9" in place of the `{}` in `said`."""
    results = []
    with ThreadPoolExecutor(width) as pool:
        try:
            for result in pool.map(work, items):
                results.append(result)
                job.say(said.format(f"{len(results)} of {len(items)}"))
        except BaseException:
            job.cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
    return results
