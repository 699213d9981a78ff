"""The base of adapters that run a policy's code. It runs in containers; the answers stay here."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from envlab.core.environment import Replayed
from envlab.core.errors import BenchmarkError
from envlab.core.records import Action, Observation, State
from envlab.runtime import images, shell
from envlab.runtime.images import Image
from envlab.runtime.settings import Limits
from envlab.runtime.shell import Shell


class StartsContainers(Replayed):
    """An adapter that stays in this process, and starts containers of its own."""

    runtime = "container"
    limits = Limits()  # these two are set from the recipe's [benchmark] table
    image_name: str | None = None
    judges_in_containers = False  # if it does, each task's verifier is checked before it is played

    @abstractmethod
    def images(self, tasks: Callable[[], list[str]]) -> list[Image]:
        """Return the images that the tasks run in. Call `tasks` only if it depends on them."""

    def require(self, tasks: list[str]) -> None:
        if needed := self.images(lambda: tasks):
            images.require(needed)


class Contained(StartsContainers):
    """An episode is the files of `workspace` and the plain data in `memory`."""

    judges_in_containers = True
    # Set here, so that a subclass's constructor need not call this class's.
    _workspace: Shell | None = None
    _snapshot: str | None = None
    _closed = False

    @abstractmethod
    def default_image(self, task: str) -> Image | str:
        """Return the image that a task runs in, or its name, unless the recipe names another."""

    def open_workspace(self) -> Shell:
        """Return a container, from `launch`, that is ready for the current task's first step."""
        return self.launch()

    def image(self, task: str) -> Image:
        """Return the image that a task runs in."""
        if self.image_name is not None:
            return Image(self.image_name.replace("{task}", task.lower()))
        image = self.default_image(task)
        return Image(image) if isinstance(image, str) else image

    def images(self, tasks: Callable[[], list[str]]) -> list[Image]:
        return list(dict.fromkeys(map(self.image, tasks())))

    @property
    def workspace(self) -> Shell:
        """The policy's container. It starts on first use, so a reset costs nothing."""
        if self._workspace is None:
            snapshot = self._snapshot
            self._workspace = self.launch(snapshot) if snapshot else self.open_workspace()
        return self._workspace

    def launch(self, image: str | None = None) -> Shell:
        """Start a container, which is removed at the next reset."""
        self._open.add(started := Shell(image or self.image(self.task).name, self.limits))
        if self._closed:
            self.close()
            raise BenchmarkError("The benchmark was closed.")
        return started

    @contextmanager
    def fresh(self) -> Iterator[Shell]:
        """Yield a container that the policy has not touched."""
        started = self.launch()
        try:
            yield started
        finally:
            self._release(started)

    def reset(self, task: str, seed: int = 0) -> Observation:
        self._release(*self._open)
        self._workspace = None
        self._snapshot = None
        self.memory: State = {}
        return super().reset(task, seed)

    def save_state(self) -> State:
        snapshot = self._workspace.snapshot() if self._workspace else self._snapshot
        return super().save_state() | {
            "snapshot": snapshot,
            "text": self.current.text,
            "data": self.current.data,
            "memory": copy.deepcopy(self.memory),
        }

    def from_state(self, saved: State) -> None:
        if shell.kept(saved["snapshot"]):
            self.reset(saved["task"], saved["seed"])
            self.actions = [Action(**action) for action in saved["actions"]]
            self._snapshot = saved["snapshot"]
        else:
            super().from_state(saved)
        self.current = Observation(saved["text"], saved["data"])
        self.memory = copy.deepcopy(saved["memory"])

    def close(self) -> None:
        self._closed = True
        self._release(*self._open)

    @cached_property
    def _open(self) -> set[Shell]:
        return set()

    def _release(self, *shells: Shell) -> None:
        for started in shells:
            self._open.discard(started)
            started.close()
