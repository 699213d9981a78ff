"""Finds the tasks whose verifier misjudges in their containers, and remembers what it has found."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from envlab.core.cancellation import cancelled_by, raise_if_cancelled
from envlab.core.digests import digest
from envlab.core.errors import BenchmarkError, CannotJudge, InputError
from envlab.core.local_code import adapter_files
from envlab.core.log import PROGRESS
from envlab.runtime import engine, images, placement
from envlab.runtime.proxy import Proxy
from envlab.runtime.settings import BenchmarkSettings
from envlab.runtime.verifier_check import SolutionLoses, wrong_winner


@dataclass(frozen=True)
class PendingCheck:
    task: str
    file: Path  # in the user's cache, named after all that the result depends on
    fingerprinted: bool


class Verifiers:
    """The checks of one benchmark. A flaw is a sentence, and is empty for a sound task."""

    def __init__(
        self, benchmark: BenchmarkSettings, borrow: Callable[[], AbstractContextManager[Proxy]]
    ) -> None:
        self.benchmark = benchmark
        self.borrow = borrow
        self._flaws: dict[str, str] = {}
        self._lock = threading.Lock()

    def flaws(self, tasks: Sequence[str]) -> dict[str, str]:
        """Return why, for each of these tasks that must be set aside."""
        with self._lock:
            unknown = [task for task in dict.fromkeys(tasks) if task not in self._flaws]
            if unknown:
                self._find(unknown)
            return {task: self._flaws[task] for task in tasks if self._flaws.get(task)}

    def _find(self, tasks: list[str]) -> None:
        with self.borrow() as env:
            if not placement.judges_in_containers(env):
                return
            try:
                env.require(tasks)
            except InputError:
                return  # the run's own `require` says so, and at once
            checks = [self._check_of(env, task) for task in tasks]
            parallel = env.about.parallel
        pending = []
        for check in checks:
            try:
                self._flaws[check.task] = json.loads(check.file.read_bytes())
            except (OSError, ValueError):
                pending.append(check)
        # Tests that are short of a core could pass their time limit.
        cores = int((os.cpu_count() or 1) / self.benchmark.limits.cpus)
        self._run_all(pending, width=max(1, min(parallel, cores)))

    def _run_all(self, checks: list[PendingCheck], width: int) -> None:
        stopped = threading.Event()
        with cancelled_by(stopped), ThreadPoolExecutor(width) as pool:
            try:
                futures = [pool.submit(copy_context().run, self._run, check) for check in checks]
                for number, (check, future) in enumerate(zip(checks, futures, strict=True), 1):
                    PROGRESS.info(
                        "Checking the verifier of %s: %d of %d", check.task, number, len(checks)
                    )
                    self._flaws[check.task] = future.result()
            finally:
                stopped.set()

    def _run(self, check: PendingCheck) -> str:
        """Return a task's flaw. One that a passing fault may have caused is not remembered."""
        raise_if_cancelled()
        try:
            with self.borrow() as env:
                winner = wrong_winner(env, check.task)
            flaw = f"Its verifier gives a win for {winner}." if winner else ""
        except CannotJudge as error:
            flaw = f"Its verifier fails here. {error}"
        except SolutionLoses as loss:
            return str(loss)
        except BenchmarkError as error:
            engine.client().close()  # an engine that has died stops the run: no task is to blame
            return f"Its verifier fails here. {error}"
        # Without a fingerprint, the flaw could be mended in a file that the name does not cover.
        if check.fingerprinted or not flaw:
            with suppress(OSError):  # then it is checked again next time
                check.file.parent.mkdir(parents=True, exist_ok=True)
                check.file.write_text(json.dumps(flaw))
        return flaw

    def _check_of(self, env: Proxy, task: str) -> PendingCheck:
        fingerprint = env.fingerprint(task)
        data = self._data_listing if fingerprint is None else fingerprint
        image_ids = [images.id_of(image.name) for image in placement.images_of(env, task)]
        name = digest(self._setup, task, data, image_ids)
        file = user_cache_path("envlab") / "verifiers" / name
        return PendingCheck(task=task, file=file, fingerprinted=fingerprint is not None)

    @cached_property
    def _setup(self) -> str:
        code = [path.read_bytes() for path in adapter_files(self.benchmark.address())]
        settings = self.benchmark.model_dump(mode="json", include={"options", "limits"})
        return digest(version("envlab"), code, settings)

    @cached_property
    def _data_listing(self) -> str:
        """Stands for the data of an adapter that gives no fingerprints."""
        folder = self.benchmark.folder()
        if folder is None:
            return ""
        paths = [Path(folder), *sorted(Path(folder).rglob("*"))]
        files = [(str(path), path.stat()) for path in paths if path.is_file()]
        return digest([(name, stat.st_size, stat.st_ctime_ns) for name, stat in files])
