"""ALFWorld's text games, in the old dialect (`put X in/on Y`) or the new (`move X to Y`)."""

import json
import os
import re
import tempfile
import urllib.request
import zipfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from envlab.core.digests import digest
from envlab.core.environment import Progress, Replayed
from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.core.paths import expanded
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

from .solver import solve

GAMES_URL = "https://github.com/alfworld/alfworld/releases/download/0.4.2/json_2.1.3_tw-pddl.zip"
GAME = "game.tw-pddl"
PARTS = ("pddl_domain", "pddl_problem", "grammar")
HELD_OUT = {"train": False, "valid_train": False, "valid_seen": True, "valid_unseen": True}
BANNER = "-= Welcome to TextWorld, ALFRED! =-"
INSTRUCTIONS = "Complete a household task by typing commands."
GOAL = "Your task is to: "
NOTHING = "Nothing happens."


class AlfWorld(Replayed):
    about = About(
        INSTRUCTIONS,
        max_steps=50,
        deterministic=True,
        goal=GOAL,
        free_setup=True,
        refusal=NOTHING,
        clean_reset=True,
    )
    runtime = "worker"  # the engine can stall, and instances corrupt each other across threads
    deadline = 60

    def __init__(self, data: Path | None = None) -> None:
        folder = data or os.environ.get("ALFWORLD_DATA")
        if not folder:
            raise InputError(
                "ALFWorld's games are missing. Pass --data DIR, set $ALFWORLD_DATA, "
                "or run `envlab data pull alfworld`."
            )
        folder = expanded(folder)
        self.root = folder if folder.name == "json_2.1.1" else folder / "json_2.1.1"
        if not self.root.is_dir():
            raise InputError(f"{folder} holds no json_2.1.1 folder of ALFWorld games.")
        self.engine: Any = None
        self.loaded = ""

    def tasks(self) -> list[Task]:
        return [
            Task(game.parent.relative_to(self.root).as_posix(), split, held_out, _kind(game))
            for split, held_out in HELD_OUT.items()
            for game in sorted((self.root / split).glob(f"*/*/{GAME}"))
            if _playable(game)
        ]

    def tools(self) -> list[Tool]:
        return [Tool("do", "Type a command, such as `go to shelf 1`.", (Parameter("text"),))]

    def check_task_data(self, task: str) -> None:
        game = self._read(task)
        if lacking := [key for key in PARTS if not game.get(key)]:
            raise InputError(f"The game {self.root / task / GAME} has no {lacking[0]}.")

    def fingerprint(self, task: str) -> str:
        try:
            game = self._read(task)
        except InputError:
            return digest("broken", task)
        return digest([game.get(key) for key in PARTS], self._walkthrough(task, game))

    def require(self, tasks: list[str]) -> None:
        self._start_engine()

    def start(self, task: str, seed: int) -> Observation:
        self._start_engine()
        if task != self.loaded:
            self.files = self._read(task)
            self.engine.load(self.files)
            self.loaded = task
        self.game = self.engine.reset()
        self.effective, self.repetitions = True, 1
        self.visited: list[str] = []
        text = self.game.feedback.removeprefix(BANNER).strip().replace("\n\n", "\n")
        self.goal = text.rpartition(GOAL)[2]
        return Observation(text, {"goal_text": self.goal})

    def act(self, action: Action) -> Transition:
        self.game, score, done = self.engine.step(action.kwargs["text"])
        self.effective = self.game.feedback != NOTHING
        text, command = self.game.feedback.strip(), action.kwargs["text"]
        if self.effective and command.startswith("go to "):
            self.visited.append(command.removeprefix("go to "))
        self.repetitions = self.repetitions + 1 if text == self.current.text else 1
        seen = Observation(text, {"goal_text": self.goal})
        return Transition(seen, float(score), bool(done), not self.effective)

    def from_state(self, saved: State) -> None:
        """Play on without a reset, if the saved state lies ahead of this one."""
        actions = [Action(**action) for action in saved["actions"]]
        if self.loaded != saved["task"] or self.actions != actions[: len(self.actions)]:
            self.reset(saved["task"], saved["seed"])
        self.seed = saved["seed"]
        for action in actions[len(self.actions) :]:
            self.step(action)

    def evaluate(self) -> Evaluation:
        return Evaluation(bool(self.game["won"]), float(self.game["won"]))

    def get_env_state(self) -> State:
        names = self.game["_entity_infos"]
        held = [f.arguments[1].name for f in self.game["_facts"] if f.name == "holds"]
        return {
            "goal_text": self.goal,
            "obs_text": self.current.text,
            "admissible_commands": list(self.game["admissible_commands"]),
            "inventory": sorted(names[item].name for item in held),
            "won": bool(self.game["won"]),
            "done": bool(self.game["won"]),
            "score": float(self.game["won"]),
            "max_score": 1.0,
            "last_action_was_effective": self.effective,
            "repetition_count": self.repetitions,
            "last_obs_for_repeat": self.current.text,
            "step_count": len(self.actions),
        }

    def admissible(self) -> list[Action]:
        return [Action("do", {"text": c}) for c in self.game["admissible_commands"] if c != "help"]

    def solution(self) -> list[Action] | None:
        commands = self._walkthrough(self.task, self._read(self.task))
        return [Action("do", {"text": command}) for command in commands] if commands else None

    def solution_from_here(self) -> list[Action] | None:
        names = {key: entity.name.strip() for key, entity in self.game["_entity_infos"].items()}
        facts = [
            (fact.name, *(names.get(one.name, one.name) for one in fact.arguments))
            for fact in self.game["_facts"]
        ]
        commands = solve(self.files["pddl_problem"], self.files["grammar"], facts, self.visited)
        return [Action("do", {"text": command}) for command in commands] if commands else None

    @classmethod
    def pull(cls, data: Path, progress: Progress) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            archive, _ = urllib.request.urlretrieve(
                GAMES_URL,
                Path(scratch) / "games.zip",
                lambda blocks, size, total: progress("ALFWorld games", blocks * size, total),
            )
            if not zipfile.is_zipfile(archive):
                raise InputError("The download of ALFWorld's games is damaged. Try again.")
            with zipfile.ZipFile(archive) as games:
                games.extractall(data)

    def _read(self, task: str) -> dict[str, Any]:
        path = self.root / task / GAME
        try:
            return dict(json.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot read the game {path}: {error}.") from error

    def _walkthrough(self, task: str, game: dict[str, Any]) -> list[str] | None:
        return game.get("walkthrough") or self._listed.get(f"{self.root.name}/{task}/{GAME}")

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        """The walkthroughs of old games, which hold none themselves."""
        path = self.root.parent / "walkthroughs.json"
        return json.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}

    def _start_engine(self) -> None:
        try:
            from . import engine
        except ImportError as error:
            raise missing_extra("ALFWorld", "alfworld") from error
        self.engine = self.engine or engine.fast()  # once: each instance leaks 34 MB


def _playable(game: Path) -> bool:
    """Return False for a game that ALFWorld's own loader skips, as published rates do."""
    if re.search("movable|Sliced", game.parents[1].name):
        return False
    # Parsing thousands of games would take seconds. One that cannot be read is set aside later.
    with suppress(OSError):
        return not re.search(rb'"solvable":\s*false', game.read_bytes())
    return True


def _kind(game: Path) -> str:
    return game.parents[1].name.partition("-")[0]
