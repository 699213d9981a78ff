"""Rollouts on Ray. Workers keep their model loaded; only the session's owner stores results."""

import logging
import os
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import Any
from unittest.mock import patch

from envlab.core.errors import InputError, ModelError
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.lab.recipe import Recipe
from envlab.rollout.knowledge import NOTHING, Knowledge
from envlab.rollout.loop import Threads, Watcher
from envlab.rollout.turn import Policy
from envlab.store.episodes import Rollout

WIDTH = 8  # rollouts in flight on each worker, unless the policy says otherwise
RETRIES = 3  # of a rollout whose worker died


class Roller:
    """Lives in a Ray worker."""

    def __init__(self, recipe: Recipe) -> None:
        from envlab.lab.workshop import Workshop

        self.runner = Workshop(recipe.model_copy(update={"cluster": None})).runner

    def roll(self, stack: Stack, seed: int, knowledge: Knowledge) -> Rollout:
        assert isinstance(self.runner, Threads)
        return self.runner.roll(stack, seed, lambda episode: None, knowledge)


class RayRunner:
    def __init__(
        self, recipe: Recipe, policy_for: Callable[[Knowledge], Policy], limit: int
    ) -> None:
        """`policy_for` gives the hash that rollouts must have; `limit` bounds parallel episodes."""
        cluster = recipe.cluster
        assert cluster
        ray = _join(cluster.address)
        width = recipe.policy.parallel or WIDTH
        actor = ray.remote(Roller).options(
            num_cpus=0,
            num_gpus=cluster.gpus,
            scheduling_strategy="SPREAD",
            max_concurrency=width,
            max_restarts=-1,
            max_task_retries=RETRIES,
        )
        self.ray = ray
        self.workers: list[Any] = [actor.remote(recipe) for _ in range(cluster.workers)]
        self.policy_for, self.parallel = policy_for, min(limit, width * cluster.workers)
        self._turns = cycle(self.workers)

    def run(
        self, stack: Stack, seeds: list[int], watch: Watcher, knowledge: Knowledge = NOTHING
    ) -> Iterator[Rollout]:
        waiting, running = list(seeds), list[Any]()
        while waiting or running:
            while waiting and len(running) < self.parallel:
                running.append(next(self._turns).roll.remote(stack, waiting.pop(), knowledge))
            watch(Episode(stack, 0))
            done, running = self.ray.wait(running, timeout=0.2)
            for reference in done:
                try:
                    rollout: Rollout = self.ray.get(reference)
                except self.ray.exceptions.RayError as error:
                    cause = getattr(error, "cause", error)
                    raise ModelError(f"A Ray worker failed: {str(cause)[:300]}") from error
                if rollout.policy != self.policy_for(knowledge).hash:
                    raise ModelError("A Ray worker holds another file under the policy's name.")
                yield rollout

    def close(self) -> None:
        self.ray.shutdown()


def _join(address: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    local: dict[str, Any] = {}
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on loopback, on Linux too
        local = {"include_dashboard": False, "object_store_memory": 100 * 2**20}
    try:
        import ray
    except ImportError as error:
        raise InputError(
            "Ray is an extra. Run `make install`, or `pip install '.[ray]'`."
        ) from error
    try:
        # With statistics and dashboard off, Ray still starts an API server, and that asks cloud
        # metadata addresses where it runs. Rollouts do not need it.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at {address}.") from error
    return ray
