"""Finds adapters, starts them where their settings say, and lends them to episodes."""

import logging
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Self

from envlab.core import loading
from envlab.core.environment import Environment
from envlab.core.errors import BenchmarkError, Cancelled, InputError
from envlab.core.file_reads import Opened
from envlab.core.records import About, Task
from envlab.harness.files import suggest
from envlab.harness.layer import StageEnd
from envlab.harness.snapshots import Snapshots
from envlab.harness.stack import Stack
from envlab.runtime.memo import Answers, Memo
from envlab.runtime.proxy import Inline, Proxy
from envlab.runtime.settings import BenchmarkSettings, Limits
from envlab.runtime.worker import Worker

if TYPE_CHECKING:
    from envlab.runtime.verifiers import Verifiers

log = logging.getLogger(__name__)


class Benchmarks:
    """A pool of running adapters. Installed ones that `settings` omits run with their defaults."""

    def __init__(self, *settings: BenchmarkSettings) -> None:
        self.settings = {benchmark.name: benchmark for benchmark in settings}
        self.snapshots: Snapshots[StageEnd] = Snapshots()
        self._idle: dict[str, list[Proxy]] = defaultdict(list)
        self._running: set[Proxy] = set()
        self._answers: dict[str, Answers] = defaultdict(Answers)
        self._about: dict[str, About] = {}
        self._draws: dict[str, bool] = {}
        self._tasks: dict[str, dict[str, Task]] = {}
        self._flaws: dict[tuple[str, str], str] = {}  # empty for a sound task
        self._verifiers: dict[str, Verifiers] = {}  # of those that have started in containers
        self._opened: dict[str, Opened] = {}  # of the users' adapters that run on the host
        self._lock = threading.Lock()
        self._shared: tempfile.TemporaryDirectory[str] | None = None
        self._closed = False

    def about(self, name: str) -> About:
        if name not in self._about:
            with self.lease(name, fresh=True) as env:
                self._about[name] = env.about
        return self._about[name]

    def tasks(self, name: str) -> dict[str, Task]:
        """Return a benchmark's tasks by id."""
        if name not in self._tasks:
            with self.lease(name, fresh=True) as env:
                self._tasks[name] = {task.id: task for task in env.tasks()}
        return self._tasks[name]

    def task(self, name: str, task: str) -> Task:
        """Return one task, or raise `InputError`."""
        tasks = self.tasks(name)
        if task not in tasks:
            hint = suggest(task, tasks) or f" `envlab tasks {name}` lists them."
            raise InputError(f"{name} has no task {task!r}.{hint}")
        return tasks[task]

    def draws(self, name: str) -> bool:
        """Return whether an adapter has pictures. Looking at a session never runs a user's file."""
        if name not in self._draws:
            address = (self.settings.get(name) or BenchmarkSettings(name=name)).address()
            if address.endswith(".py"):
                return name in self._about and self._about[name].deterministic
            self._draws[name] = loading.load(address).picture is not Environment.picture
        return self._draws[name]

    def files_opened(self, name: str) -> Opened:
        """Return the files that all instances of a user's adapter have opened so far."""
        self.about(name)
        return self._opened.get(name, Opened())

    def broken(self, name: str, tasks: Sequence[str]) -> dict[str, str]:
        """Return what is wrong with each of these tasks that must be set aside."""
        damaged = self.damaged(name, tasks)
        return damaged | self.misjudged(name, [task for task in tasks if task not in damaged])

    def damaged(self, name: str, tasks: Sequence[str]) -> dict[str, str]:
        """Return what is wrong with each of these tasks whose data is broken."""
        if unchecked := [task for task in tasks if (name, task) not in self._flaws]:
            with self.lease(name, fresh=True) as env:
                self._flaws |= {(name, task): _flaw(env, task) for task in unchecked}
        return {task: flaw for task in tasks if (flaw := self._flaws[name, task])}

    def misjudged(self, name: str, tasks: Sequence[str]) -> dict[str, str]:
        """Return what is wrong with each of these tasks whose verifier fails in its containers.

        It plays them, unless the result is known. It checks none while an image is missing.
        """
        self.about(name)  # it has to start, to show whether it uses containers
        if name not in self._verifiers:
            return {}
        return self._verifiers[name].flaws(tasks)

    def sound(self, name: str, tasks: Sequence[str]) -> list[str]:
        """Return those of these tasks that are not broken."""
        self.broken(name, tasks)  # several at once, if all of their images are there
        return [task for task in tasks if not self.broken(name, [task])]

    def require(self, stacks: Iterable[Stack]) -> None:
        """Fail now, by name, on a task that does not exist, is broken or cannot run here."""
        wanted = defaultdict(list)
        for part in (part for stack in stacks for part in stack.walk()):
            wanted[part.benchmark].append(self.task(part.benchmark, part.task).id)
        for name, tasks in wanted.items():
            _refuse(self.damaged(name, tasks))
            with self.lease(name, fresh=True) as env:
                env.require(tasks)
        for name, tasks in wanted.items():
            _refuse(self.misjudged(name, tasks))

    @contextmanager
    def lease(self, name: str, *, fresh: bool = False) -> Iterator[Environment]:
        """Lend an adapter for one episode. With `fresh`, no cache answers for it."""
        with ExitStack() as held:

            def borrow() -> Proxy:
                return held.enter_context(self._borrow(name))

            if fresh or not self.about(name).deterministic:
                yield borrow()
            else:
                yield Memo(self.about(name), self._answers[name], borrow)

    @contextmanager
    def _borrow(self, name: str) -> Iterator[Proxy]:
        with self._lock:
            if self._closed:
                raise Cancelled
            env = self._idle[name].pop() if self._idle[name] else None
        env = env or self._start(name)
        with self._lock:
            self._running.add(env)
        sound = True
        try:
            yield env
            self._note_files(name, env)
        except (BenchmarkError, Cancelled, KeyboardInterrupt):
            sound = False  # it may be in the middle of a call
            raise
        finally:
            with self._lock:
                if keep := sound and not self._closed:
                    self._idle[name].append(env)
                else:
                    self._running.discard(env)
            if not keep:
                env.close()

    def _note_files(self, name: str, env: Proxy) -> None:
        if name in self._opened:
            opened = Opened.of(env.call("files_opened"))
            with self._lock:
                self._opened[name] = self._opened[name].joined(opened)

    def _start(self, name: str) -> Proxy:
        if name not in self.settings and name.endswith(".py"):
            # A stack file must never be able to run code on the host by naming it.
            raise InputError(f"{name} is an adapter file. Name it on the command line to run it.")
        benchmark = self.settings.get(name) or BenchmarkSettings(name=name)
        address = benchmark.address()
        data = benchmark.folder()
        adapter = loading.load(address)
        runtime = benchmark.runtime or adapter.runtime
        log.debug("Starting %s: %s", name, runtime)
        if runtime == "container":
            from envlab.runtime import placement, verifiers  # the Docker SDK is slow to import

            env = placement.start(benchmark, check=name not in self._verifiers)
            checks = verifiers.Verifiers(benchmark, partial(self._borrow, name))
            self._verifiers.setdefault(name, checks)
            return env
        if benchmark.image or benchmark.limits != Limits():
            raise InputError('`image` and `limits` need runtime = "container" under [benchmark].')
        if address.endswith(".py"):
            self._opened.setdefault(name, Opened())
        if runtime == "worker":
            with self._lock:
                self._shared = self._shared or tempfile.TemporaryDirectory(prefix="envlab-")
            return Worker(address, data, benchmark.options, adapter.deadline, self._shared.name)
        return Inline(loading.create(adapter, data, benchmark.options))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            running = self._running
            self._running = set()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda env: env.close(), running))
        if self._shared:
            self._shared.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class UncheckedBenchmarks(Benchmarks):
    """For work that plays nothing, and so has no time for the check of verifiers."""

    def misjudged(self, name: str, tasks: Sequence[str]) -> dict[str, str]:
        return {}


def _refuse(flaws: dict[str, str]) -> None:
    if flaws:
        task = next(iter(flaws))
        raise InputError(f"{task}: {flaws[task]}")


def _flaw(env: Environment, task: str) -> str:
    try:
        env.check_task_data(task)
    except InputError as error:
        return str(error)
    return ""
