"""Rollouts on Ray. Workers keep their model loaded; only the session's owner stores results."""

import logging
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

from pydantic import Field

from envlab.core.errors import InputError, ModelError
from envlab.core.extras import missing_extra
from envlab.harness.files import Strict
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.rollout.job import Job
from envlab.rollout.policies import Policies
from envlab.rollout.runner import Runner
from envlab.store import NOTHING, Knowledge, Rollout

WIDTH = 8  # rollouts in flight on each worker, unless the policy says otherwise
RETRIES = 3  # of a rollout whose worker died


class ClusterSettings(Strict):
    address: str
    """The address of a running Ray cluster, or `local` to start one."""
    workers: int = Field(2, ge=1)
    """The workers that each keep the policy loaded."""
    gpus: float = Field(0, ge=0)
    """The GPUs of each worker."""


class RayWorker:
    def __init__(self, build: Callable[[], Runner]) -> None:
        self.runner = build()

    def roll(self, stack: Stack, seed: int, knowledge: Knowledge) -> Rollout:
        [rollout] = self.runner.run(stack, [seed], Job(), knowledge)
        return rollout


class RayRunner:
    """Each worker calls `build` for a runner of its own. `limit` bounds the episodes at once."""

    def __init__(
        self, cluster: ClusterSettings, policies: Policies, build: Callable[[], Runner], limit: int
    ) -> None:
        self._home = tempfile.TemporaryDirectory(prefix="envlab-ray-")
        home = str(Path.home())
        ray = _join(cluster.address, self._home.name)
        width = policies.settings.parallel or WIDTH
        actor = ray.remote(RayWorker).options(
            num_cpus=0,
            num_gpus=cluster.gpus,
            scheduling_strategy="SPREAD",
            max_concurrency=width,
            max_restarts=-1,
            max_task_retries=RETRIES,
            runtime_env={"env_vars": {"HOME": home}} if cluster.address == "local" else None,
        )
        self.ray = ray
        self.workers: list[Any] = [actor.remote(build) for _ in range(cluster.workers)]
        self.policies = policies
        self.parallel = min(limit, width * cluster.workers)
        self._turns = cycle(self.workers)

    def run(
        self, stack: Stack, seeds: list[int], job: Job, knowledge: Knowledge = NOTHING
    ) -> Iterator[Rollout]:
        waiting = list(seeds)
        running = list[Any]()
        while waiting or running:
            while waiting and len(running) < self.parallel:
                running.append(next(self._turns).roll.remote(stack, waiting.pop(), knowledge))
            job.watch(Episode(stack, 0))
            done, running = self.ray.wait(running, timeout=0.2)
            for reference in done:
                try:
                    rollout: Rollout = self.ray.get(reference)
                except self.ray.exceptions.RayError as error:
                    cause = getattr(error, "cause", error)
                    raise ModelError(f"A Ray worker failed: {str(cause)[:300]}") from error
                if rollout.policy != self.policies.knowing(knowledge).hash:
                    raise ModelError("A Ray worker holds another file under the policy's name.")
                yield rollout

    def close(self) -> None:
        self.ray.shutdown()
        self._home.cleanup()


def _join(address: str, scratch: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    local: dict[str, Any] = {}
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on loopback, on Linux too
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())  # else a file in the home
        local = {"include_dashboard": False, "object_store_memory": 100 * 2**20}
    try:
        import ray
    except ImportError as error:
        raise missing_extra("Ray", "ray") from error
    # Even with statistics off, a new cluster asks cloud metadata addresses where it runs, unless
    # its home folder holds a cluster's configuration. So it gets a home with an empty one.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
    home = str(Path.home())
    os.environ["HOME"] = scratch if local else home
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at {address}.") from error
    finally:
        os.environ["HOME"] = home
    return ray
