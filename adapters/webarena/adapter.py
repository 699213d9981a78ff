"""WebArena Verified: tasks on the sites that a recipe names, graded by its own grader."""

import json
import re
import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from envlab.core.digests import digest
from envlab.core.environment import Progress
from envlab.core.errors import BenchmarkError, InputError
from envlab.core.records import About, Action, Evaluation, Observation, State, Task, Transition
from envlab.harness.files import validate

from ..browser.actions import TabActions
from ..browser.browsing import Browsing, do
from . import dataset, grader
from .logins import FORMS, log_in
from .sites import BOOT_SECONDS, Name, Settings, Site

INSTRUCTIONS = """\
Reach the goal in a web browser. Then end the task with send_msg_to_user, whose text is JSON:
{"task_type": ..., "status": ..., "retrieved_data": ...}
task_type is RETRIEVE to find data, NAVIGATE to show a page, or MUTATE to change something.
status is SUCCESS, NOT_FOUND_ERROR, ACTION_NOT_ALLOWED_ERROR, PERMISSION_DENIED_ERROR, \
DATA_VALIDATION_ERROR or UNKNOWN_ERROR.
retrieved_data is the list of what a RETRIEVE task found, and otherwise null."""
# The grader skips these files, and they are most of the bytes.
RECORDED = re.compile(r"^(?![^?]*\.(css|js|png|jpe?g|gif|svg|woff2?|ttf|ico|webp)(\?|$))")


class AnswerActions(TabActions):
    _answer: str | None = None

    def send_msg_to_user(self, text: str) -> None:
        self._answer = text


class WebArena(Browsing):
    about = About(INSTRUCTIONS, 30, markov=True, parallel=1)  # episodes share the sites
    deadline = 2 * BOOT_SECONDS + 300  # a task may have two sites to reset
    performer = AnswerActions

    def __init__(
        self,
        data: Path | None = None,
        sites: dict[str, Any] | None = None,
        chromium: str | None = None,
    ) -> None:
        named = validate(dict[Name, Settings], sites or {}, "[benchmark.options.sites]")
        self.sites: dict[str, Site] = {name: Site(name, named[name]) for name in named}
        urls = [site.url for site in self.sites.values()]
        super().__init__(chromium, urls, [site.password for site in self.sites.values()])
        self.file = dataset.find(data)
        self.records = dataset.load(self.file)
        self.scratch = tempfile.TemporaryDirectory(prefix="envlab-webarena-")
        self.traffic = Path(self.scratch.name, "network.har")

    @cached_property
    def grader(self) -> grader.Grader:
        urls = {name: site.url for name, site in self.sites.items()}
        return grader.Grader(self.file, urls, self.traffic.parent)

    def tasks(self) -> list[Task]:
        return [record.task for record in self.records.values()]

    def fingerprint(self, task: str) -> str:
        return digest(grader.RELEASE, self.records[task].model_dump(mode="json"))

    def check_task_data(self, task: str) -> None:
        if "retrieved_data" not in self.records[task].eval[0].expected:
            raise InputError("Its record lacks retrieved_data, so the grader passes no answer.")

    def require(self, tasks: list[str]) -> None:
        needed = {site for task in tasks for site in self._sites(task)}
        super().require(tasks)
        grader.python()
        for site in needed:
            if site.settings.image and not site.resettable():
                cure = "Run `envlab sites start RECIPE`."
                raise InputError(f"envlab's container of {site.name} is not running. {cure}")
            if not site.answers():
                raise InputError(f"{site.name} does not answer at {site.url}. Start it.")

    def start(self, task: str, seed: int) -> Observation:
        sites = self._sites(task)
        self.record = self.records[task]
        self.goal = self.record.intent
        self.accounts = [site for site in sites if site.name in FORMS]
        self.graded: Evaluation | None = None
        for site in sites:
            if site.settings.image and site.changed.exists():
                site.reset()
        self.browser.visit(
            [re.sub("__([A-Z_]+?)__", self._address, url) for url in self.record.start_urls],
            storage_state=log_in(self.browser, self.accounts, self.mask),
            record_har_path=self.traffic,
            record_har_url_filter=RECORDED,
        )
        return self.look()

    def act(self, action: Action) -> Transition:
        if self.graded:
            return Transition(self.current, terminated=True, refused=True)
        for site in self.accounts if self.record.type == "mutate" else ():
            site.mark_changed()
        performer = AnswerActions(self.browser)
        error = self.attempt(action, performer)
        observation = self.look(error)
        if error or self.seen["url"].startswith("chrome-error:"):
            for site in self._sites(self.task):
                if not site.answers():
                    raise BenchmarkError(f"{site.name} stopped answering at {site.url}.")
        if performer._answer is None:
            return Transition(observation, refused=bool(error))
        self.browser.leave()
        self.graded = self.grader.grade(self.record.task_id, performer._answer, self.traffic)
        return Transition(observation, self.graded.score, terminated=True)

    def evaluate(self) -> Evaluation:
        return self.graded or Evaluation(False, 0.0)  # every task is graded on its answer

    def get_env_state(self) -> State:
        evaluation = self.evaluate()
        return super().get_env_state() | {
            "won": evaluation.success,
            "done": self.graded is not None,
            "score": evaluation.score,
            "max_score": 1.0,
        }

    def solution(self) -> list[Action] | None:
        answer = self.record.answer
        return [do("send_msg_to_user", json.dumps(answer))] if answer else None

    def site_names(self) -> list[str]:
        return list(self.sites)

    def tend(self, verb: str, name: str) -> State:
        """Start, check, reset or stop one site, and say how it stands."""
        site = self._site(name)
        if verb == "reset" and not site.settings.image:
            raise InputError(f"{name} cannot be reset: give it an image in the recipe.")
        if verb != "check":
            {"start": site.start, "reset": site.reset, "stop": site.stop}[verb]()
        return {
            "site": name,
            "url": site.url,
            "up": site.answers(),
            "resettable": site.resettable(),
            "changed": site.changed.exists(),
        }

    def close(self) -> None:
        if "grader" in vars(self):
            self.grader.close()
        super().close()
        self.scratch.cleanup()

    @classmethod
    def pull(cls, data: Path, progress: Progress) -> None:
        progress("WebArena's grader and tasks", 0, 0)
        data.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(grader.install(), data / dataset.FILE)

    def _sites(self, task: str) -> list[Site]:
        """Return the task's sites, if the recipe gives all that the task needs of them."""
        if task not in self.records:
            raise InputError(f"webarena has no task {task!r}. `envlab tasks webarena` lists them.")
        record = self.records[task]
        sites = [self._site(name) for name in record.sites]
        for site in (site for site in sites if site.name in FORMS):
            site.login()
            if record.type == "mutate" and not site.settings.image:
                table = f"[benchmark.options.sites.{site.name}]"
                raise InputError(
                    f"Task {task} changes {site.name}, which envlab cannot reset, so its rollouts "
                    f"cannot be compared. Give an image in {table}, or leave out the kind "
                    f"{record.task.kind}."
                )
        return sites

    def _site(self, name: str) -> Site:
        if name not in self.sites:
            raise InputError(
                f"The site {name} has no address. Give its url in [benchmark.options.sites.{name}]."
            )
        return self.sites[name]

    def _address(self, placeholder: re.Match[str]) -> str:
        return self._site(placeholder[1].lower()).url
