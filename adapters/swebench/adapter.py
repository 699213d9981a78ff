"""SWE-bench: fix an issue in a repository, with bash."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from envlab.core.digests import digest
from envlab.core.environment import Progress
from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.core.records import (
    About,
    Action,
    Evaluation,
    Observation,
    Parameter,
    State,
    Task,
    Tool,
    Transition,
)
from envlab.harness.files import suggest, validate
from envlab.runtime import images
from envlab.runtime.contained import Contained
from envlab.runtime.images import Image
from envlab.runtime.shell import Shell, kept

from . import instances, repository
from .instances import Broken, Instance

HUB = {"train": "SWE-bench/SWE-bench_Lite", "test": "SWE-bench/SWE-bench_Verified"}
SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
INSTRUCTIONS = (
    f"The task is an issue of the repository in {repository.ROOT}. Resolve it: find the code with "
    "grep -rn, read it with sed -n, change it with sed -i or a Python script, and check it. "
    "Each command runs in a new shell, with no terminal, and no process outlives it. Changes to "
    "tests are discarded, and nothing needs a commit. Once the code is changed, submit it with: "
    f"echo {SUBMIT}"
)

PUBLIC = {"instance_id", "repo", "base_commit", "problem_statement", "hints_text"}
MAX_SHOWN_PATCH = 1_000_000  # bytes of the submitted patch that a Contract reads

# Shared by all rollouts: each image's prepared snapshot, and the grade of changing nothing.
_prepared: dict[str, str | None] = {}
_unchanged: dict[tuple[object, ...], Evaluation] = {}


class SweBench(Contained):
    about = About(INSTRUCTIONS, 250, snapshots=True, parallel=4)

    def __init__(
        self, data: Path | None = None, train: list[str] | None = None, test_seconds: float = 1800
    ) -> None:
        if data is None:
            raise InputError(
                "SWE-bench's instances are missing. "
                "Pass --data with a file or a folder, or run `envlab data pull swebench`."
            )
        self.test_seconds = validate(float, test_seconds, "options.test_seconds")
        self.instances: dict[str, Instance | Broken] = {}
        self.train = set(validate(list[str], train or [], "options.train"))
        for split, paths in instances.files(data).items():
            for found in map(instances.read, paths):
                self.instances = self.instances | found
                self.train |= set(found) if split == "train" else set()
        if unknown := min(self.train - set(self.instances), default=None):
            hint = suggest(unknown, self.instances)
            raise InputError(f"options.train: {data} has no instance {unknown!r}.{hint}")

    def tasks(self) -> list[Task]:
        return [
            Task(task, "train" if task in self.train else "test", task not in self.train, i.repo)
            for task, i in self.instances.items()
        ]

    def tools(self) -> list[Tool]:
        return [Tool("bash", "Run a command in the repository.", (Parameter("command"),))]

    def default_image(self, task: str) -> Image:
        return Image(self._instance(task).image or _official(task))

    def check_task_data(self, task: str) -> None:
        _grading().specify(self._instance(task))

    def fingerprint(self, task: str) -> str:
        instance = self.instances[task]
        if isinstance(instance, Broken):
            return digest("broken", task)
        return digest(instance.model_dump(exclude={"instance_id"}))

    def open_workspace(self) -> Shell:
        image = images.id_of(self.image(self.task).name)
        if kept(_prepared.get(image)):
            return self.launch(_prepared[image])
        shell = self.launch()
        repository.prepare(shell)
        _prepared[image] = shell.snapshot()
        return shell

    def start(self, task: str, seed: int) -> Observation:
        self.instance = self._instance(task)
        self.verdict: Evaluation | None = None
        self.memory = {
            "last_command": "",
            "last_output": "",
            "last_returncode": 0,
            "submitted": False,
            "submitted_patch": "",
        }
        return Observation(self.instance.problem_statement.strip())

    def act(self, action: Action) -> Transition:
        result = self.workspace.run(repository.BASH, action.kwargs["command"])
        submitted = result.text.strip().partition("\n")[0].strip() == SUBMIT
        self.verdict = None
        self.memory = {
            "last_command": action.kwargs["command"],
            "last_output": result.text,
            "last_returncode": result.code,
            "submitted": submitted,
            "submitted_patch": "",
        }
        if submitted:
            return Transition(Observation("Submitted."), self.evaluate().score, terminated=True)
        return Transition(Observation(f"{result.text.rstrip()}\n[exit {result.code}]".lstrip("\n")))

    def evaluate(self) -> Evaluation:
        if self.verdict is None:
            patch = self._patch() if self.memory["submitted"] else b""
            self.memory["submitted_patch"] = patch[:MAX_SHOWN_PATCH].decode(errors="replace")
            image = self.image(self.task).name
            graded = self._grade(patch) if patch else self._grade_unchanged(image)
            official = image.removeprefix("docker.io/").partition(":")[0] == _official(self.task)
            facts = {"image": image, "official_image": official, "patch_bytes": len(patch)}
            self.verdict = replace(graded, metrics=graded.metrics | facts)
        return self.verdict

    def get_env_state(self) -> State:
        public = self.instance.model_dump(include=PUBLIC)
        return public | self.memory | {"step_count": len(self.actions)}

    def solution(self) -> list[Action] | None:
        if not self.instance.patch:
            return None
        commands = [f"printf %s {shlex.quote(self.instance.patch)} | git apply", f"echo {SUBMIT}"]
        return [Action("bash", {"command": command}) for command in commands]

    def wrong_answers(self) -> dict[str, list[Action]]:
        """Doing nothing already has the tests run on the untouched checkout."""
        return {}

    @classmethod
    def pull(cls, data: Path, progress: Progress) -> None:
        from huggingface_hub import hf_hub_download

        data.mkdir(parents=True, exist_ok=True)
        for done, (split, name) in enumerate(HUB.items()):
            progress(name, done, len(HUB))
            file = hf_hub_download(name, "data/test-00000-of-00001.parquet", repo_type="dataset")
            shutil.copyfile(file, data / f"{split}.parquet")

    def _instance(self, task: str) -> Instance:
        if isinstance(instance := self.instances[task], Broken):
            raise InputError(instance.flaw)
        return instance

    def _patch(self) -> bytes:
        with self.fresh() as untouched:
            return repository.patch(self.workspace, untouched)

    def _grade(self, patch: bytes) -> Evaluation:
        _grading()  # names the extra, if it is missing
        from .verdict import Examiner

        return Examiner(self.instance, self.fresh, self.test_seconds).evaluate(patch)

    def _grade_unchanged(self, image: str) -> Evaluation:
        key = (images.id_of(image), self.instance, self.limits, self.test_seconds)
        if key not in _unchanged:
            _unchanged[key] = self._grade(b"")
        return _unchanged[key]


def _official(task: str) -> str:
    return f"swebench/sweb.eval.x86_64.{task.lower().replace('__', '_1776_')}"


def _grading() -> ModuleType:
    try:
        from . import grading
    except ImportError as error:
        raise missing_extra("SWE-bench's grader", "swebench") from error
    return grading
