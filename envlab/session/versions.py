"""What a session plays now. An episode counts only under the version that it was played on."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envlab import store
from envlab.core import local_code
from envlab.core.digests import digest
from envlab.core.errors import InputError
from envlab.core.groups import grouped
from envlab.harness.stack import Stack
from envlab.llm import files
from envlab.loop.finding import CRITERIA, PROPOSERS, TEACHERS
from envlab.recipe.own_parts import OwnParts
from envlab.recipe.recipe import Recipe
from envlab.rollout.policies import Policies
from envlab.runtime.benchmarks import Benchmarks
from envlab.session.benchmark_version import BenchmarkVersion
from envlab.store import NOTHING, Database, Iteration, meta

FILE_KEYS = {"logs", "function"}  # of a teacher. They count by their content
POLICY = "the policy"
DESIGNER = "the designer, the criterion or the teacher"


class Versions:
    """A version is a hash of the benchmark, the data of a stack's tasks and the untaught policy."""

    def __init__(
        self,
        db: Database,
        recipe: Recipe,
        benchmarks: Benchmarks,
        policies: Policies,
        own_parts: OwnParts,
    ) -> None:
        self.db = db
        self.recipe = recipe
        self.benchmarks = benchmarks
        self.policies = policies
        self.own_parts = own_parts
        self.policy = policies.knowing(NOTHING).hash
        self._first_read = meta.FILES_READ.get(db) or {}
        self._benchmarks: dict[str, BenchmarkVersion] = {}
        self._lock = threading.RLock()

    @cached_property
    def designer(self) -> str | None:
        """The hash of all that writes stacks, or None if a file or a server is not to be had."""
        parts = self.own_parts.parts(self.recipe)
        with suppress(InputError, OSError):
            return digest(
                [self.policies.models.digest(role) for role in parts.roles()],
                [local_code.hash_of(file) for file in parts.proposer.files()],
                self.own_parts.hash(PROPOSERS, CRITERIA),
                self.teachers if parts.criterion.asks_teachers else None,
            )
        return None

    @cached_property
    def teachers(self) -> str:
        """The hash of the teachers, with their code, files and models."""
        teachers = self.own_parts.parts(self.recipe).teachers
        return digest(
            [(own.name, own.settings.model_dump(exclude=FILE_KEYS)) for own in teachers],
            self.own_parts.hash(TEACHERS),
            [_file_hash(file) for teacher in teachers for file in teacher.files()],
            [self.policies.models.digest(role) for own in teachers for role in own.roles()],
        )

    def designer_of(self, iteration: Iteration) -> str | None:
        """Return the hash that an iteration rests on. A person's stack has only a criterion."""
        return digest(self.own_parts.hash(CRITERIA)) if iteration.imported else self.designer

    def of(self, stack: Stack) -> str:
        """Return the version that a stack is played on."""
        parts = [self._of_task(part.benchmark, part.task) for part in stack.walk()]
        examples = self.policies.example_tasks(stack.benchmark, stack.task)
        return digest(self.policy, parts, [self._of_task(stack.benchmark, t) for t in examples])

    def of_task_under(self, stack: str) -> str | None:
        """Return the version of a stored stack's bare task, or None if that task is gone."""
        task = store.stacks.load(self.db, stack).bare()
        return self.of(task) if self.is_playable(task) else None

    def of_playable(self, stacks: dict[str, Stack]) -> dict[str, str]:
        """Return the versions of those stacks whose tasks are still there."""
        playable = {key: stack for key, stack in stacks.items() if self.is_playable(stack)}
        self._read_fingerprints(playable.values())
        return {key: self.of(stack) for key, stack in playable.items()}

    def record(self, stacks: list[Stack]) -> list[str]:
        """Store what these stacks rest on, and return the names of what was otherwise before."""
        self._read_fingerprints(stacks)
        inputs = self._inputs(stacks)
        with self.db.transaction():
            before = meta.INPUTS.get(self.db) or {}
            if not inputs.items() <= before.items():
                meta.INPUTS.set(self.db, before | inputs)
        return [name for name, now in inputs.items() if before.get(name, now) != now]

    def _read_fingerprints(self, stacks: Iterable[Stack]) -> None:
        """Read the fingerprints of many stacks' tasks at once."""
        parts = (part for stack in stacks for part in stack.walk())
        for name, own in grouped(parts, lambda part: part.benchmark).items():
            self.benchmark(name).read_fingerprints(part.task for part in own)

    def _inputs(self, stacks: Iterable[Stack]) -> dict[str, str]:
        """Return a hash for each thing that these stacks' versions rest on, by a name for users."""
        found = {POLICY: self.policy}
        if self.designer:
            found[DESIGNER] = self.designer
        names = [self.recipe.benchmark.name, *(other.name for other in self.recipe.chained)]
        for name in names:
            of_whom = "" if name == names[0] else f" of {name}"
            found |= {part + of_whom: key for part, key in self.benchmark(name).parts.items()}
        for part in (part for stack in stacks for part in stack.walk()):
            if fingerprint := self.benchmark(part.benchmark).fingerprint(part.task):
                found[f"the data of {part.task}"] = fingerprint
        return found

    def of_played(self, stack: Stack) -> str:
        """Return the version of an episode that has just ended, unless a file changed meanwhile."""
        for name in {part.benchmark for part in stack.walk()}:
            benchmark = self.benchmark(name)
            if benchmark.note_reads():
                with self.db.transaction():
                    known = meta.FILES_READ.get(self.db) or {}
                    meta.FILES_READ.set(self.db, known | {name: dict(benchmark.first_read)})
                    self.record([])
        self.require_unchanged(data_too=False)
        return self.of(stack)

    def require_unchanged(self, *, data_too: bool = True) -> None:
        """Raise `InputError` if a benchmark's file has changed since the session was resumed."""
        for benchmark in list(self._benchmarks.values()):
            if file := benchmark.changed_file(data_too=data_too):
                raise InputError(
                    f"{file} has changed while the session was open. Open it again, and what "
                    "rests on that file is played afresh."
                )

    def is_playable(self, stack: Stack) -> bool:
        """Return whether all of a stack's tasks are still there."""
        with suppress(InputError):
            return all(part.task in self.benchmarks.tasks(part.benchmark) for part in stack.walk())
        return False

    def is_for_training(self, stack: Stack) -> bool:
        """Return whether all of a stack's tasks are there, and none is held out."""
        tasks = (self.benchmarks.task(part.benchmark, part.task) for part in stack.walk())
        return self.is_playable(stack) and not any(task.held_out for task in tasks)

    def _of_task(self, name: str, task: str) -> list[object]:
        benchmark = self.benchmark(name)
        known = self.benchmarks.task(name, task)
        return [benchmark.digest, task, known.split, known.held_out, benchmark.fingerprint(task)]

    def benchmark(self, name: str) -> BenchmarkVersion:
        """Return a benchmark as it was when this session first asked for it."""
        with self._lock:
            if name not in self._benchmarks:
                first_read = self._first_read.get(name, {})
                self._benchmarks[name] = BenchmarkVersion(name, self.benchmarks, first_read)
            return self._benchmarks[name]


def _file_hash(file: Path) -> str:
    return local_code.hash_of(file) if file.suffix == ".py" else files.digest(file)
