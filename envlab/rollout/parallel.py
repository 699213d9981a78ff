"""Work on several tasks at once, so that their requests reach the model as one batch."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from envlab.core.cancellation import cancelled_by
from envlab.rollout.job import Job

T = TypeVar("T")
R = TypeVar("R")


def each(work: Callable[[T], R], items: Sequence[T], width: int, job: Job, said: str) -> list[R]:
    """Return `work` of each item. `said` is for `Job.count`."""

    def cancellable(item: T) -> R:
        with cancelled_by(job.cancelled):
            return work(item)

    results = []
    job.count(said, 0, len(items))
    with ThreadPoolExecutor(width) as pool:
        try:
            for result in pool.map(cancellable, items):
                results.append(result)
                job.count(said, len(results), len(items))
        except BaseException:
            job.cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
    return results
