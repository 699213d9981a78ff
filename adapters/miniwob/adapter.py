"""MiniWoB++: the pages of the `miniwob` package, each of which rewards its own task."""

import hashlib
import importlib.util
from functools import cached_property
from pathlib import Path

from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.core.records import About, Action, Evaluation, Observation, Task, Transition

from ..browser import tree
from ..browser.browsing import Browsing
from . import scripts

TRAIN_SEEDS = range(20)
TEST_SEEDS = range(1000, 1010)
TEST_TYPES = {  # the package's own test set
    *("ascending-numbers", "buy-ticket", "daily-calendar", "drag-shapes-2", "drag-single-shape"),
    *("draw-circle", "draw-line", "find-greatest", "form-sequence", "form-sequence-2"),
    *("form-sequence-3", "generate-number", "hot-cold", "odd-or-even", "order-food"),
    *("phone-book", "sign-agreement", "stock-market"),
}
# The step limit takes the place of the page's time limit. The scoreboard is for people.
BEGIN = """seed => {
  Math.seedrandom(seed);
  core.EPISODE_MAX_TIME = 1e9;
  core.startEpisodeReal();
  core.clearTimer();
  document.head.appendChild(document.createElement("style")).textContent =
    "#reward-display, #click-canvas, #sync-task-cover { display: none !important }";
  document.getElementById("query").setAttribute("aria-hidden", "true");
  const goal = core.getUtterance();
  return goal.utterance ?? goal;
}"""
# A page that was left or loaded again has no episode, and so no reward.
RESULT = "() => window.core?.ept0 ? [WOB_DONE_GLOBAL, WOB_RAW_REWARD_GLOBAL] : [true, 0]"


class MiniWob(Browsing):
    about = About(
        "Reach the goal on a small web page.",
        max_steps=15,
        deterministic=True,  # the page's clock and random numbers are fixed
        markov=True,
        parallel=4,
        goal="Goal:",
    )
    frozen = True

    def __init__(
        self,
        data: Path | None = None,
        chromium: str | None = None,
        list_actions: bool = True,
        bid_last: bool = False,
    ) -> None:
        super().__init__(chromium, layout=tree.bid_last if bid_last else tree.bid_first)
        self.list_actions = list_actions
        package = importlib.util.find_spec("miniwob")  # importing it would load Selenium
        if package is None or package.origin is None:
            raise missing_extra("MiniWoB++", "browser")
        self.pages = Path(package.origin).parent / "html" / "miniwob"

    def tasks(self) -> list[Task]:
        kinds = sorted(page.stem for page in self.pages.glob("*.html"))
        kinds.sort(key=lambda kind: kind not in scripts.SCRIPTS)  # `verify --limit` sees these
        trained = [kind for kind in kinds if kind not in TEST_TYPES]
        splits = [
            ("train", trained, TRAIN_SEEDS),
            ("test_seeds", trained, TEST_SEEDS),
            ("test_types", [kind for kind in kinds if kind in TEST_TYPES], TEST_SEEDS),
        ]
        return [
            Task(f"{kind}/{seed}", split, split != "train", kind)
            for split, members, seeds in splits
            for seed in seeds
            for kind in members
        ]

    def fingerprint(self, task: str) -> str:
        page = self.pages / f"{task.partition('/')[0]}.html"
        return hashlib.sha256(self._shared_digest + page.read_bytes()).hexdigest()

    @cached_property
    def _shared_digest(self) -> bytes:
        """The hash of the scripts and styles that the pages share."""
        digest = hashlib.sha256()
        for folder in ("core", "common"):
            for file in sorted((self.pages.parent / folder).rglob("*")):
                if file.suffix in (".js", ".css"):
                    digest.update(file.read_bytes())
        return digest.digest()

    def start(self, task: str, seed: int) -> Observation:
        # The id alone seeds the page, so no `seed` turns a training task into a held-out one.
        self.kind, _, number = task.partition("/")
        page = self.pages / f"{self.kind}.html"
        if not (page.is_file() and number.isdecimal()):
            raise InputError(f"miniwob has no task {task!r}. `envlab tasks miniwob` lists them.")
        self.browser.visit([page.as_uri()], viewport={"width": 332, "height": 214})
        self.goal = self.browser.page.evaluate(BEGIN, int(number))
        self.done, self.reward = False, 0.0
        observation = self.look()
        self.first = self.nodes
        return observation

    def act(self, action: Action) -> Transition:
        if self.done:
            return Transition(self.current, terminated=True, refused=True)
        error = self.attempt(action, self.performer(self.browser))
        observation = self.look(error)
        self.done, reward = self.browser.page.evaluate(RESULT)
        self.reward = float(reward)
        return Transition(observation, self.reward, self.done, bool(error))

    def evaluate(self) -> Evaluation:
        # Some pages give part of the reward for a wrong answer, which is no win.
        score = min(max(self.reward, 0.0), 1.0)
        return Evaluation(score == 1, score, {"raw_reward": self.reward})

    def admissible(self) -> list[Action] | None:
        if self.list_actions and self.kind in scripts.SCRIPTS:
            return scripts.choices(self.goal, self.nodes)
        return None

    def solution(self) -> list[Action] | None:
        script = scripts.SCRIPTS.get(self.kind)
        return script(self.goal, self.first) if script else None
