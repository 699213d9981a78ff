"""A user's own project: an adapter with a helper and data, a policy file, and a recipe."""

import json
from pathlib import Path

ADAPTER = """
import json
from pathlib import Path

import rules
from envlab import About, Action, Evaluation, Observation, Replayed, Task, Tool, Transition
from envlab import Parameter


class Locks(Replayed):
    about = About("Turn the dial to each number of the code.", max_steps=3)

    def __init__(self, data, digits=3):
        self.codes = json.loads((data / "codes.json").read_text())
        self.digits = digits

    def tasks(self):
        return [Task(name, name.partition("-")[0], name[:5] != "train") for name in self.codes]

    def tools(self):
        return [Tool("do", "Turn the dial.", (Parameter("text"),))]

    def admissible(self):
        return [Action("do", {"text": number}) for number in "01"]

    def solution(self):
        return [Action("do", {"text": number}) for number in self.codes[self.task][: self.digits]]

    def start(self, task, seed):
        self.dialled = ""
        return Observation(f"Lock {task} has the code {self.codes[task]}.")

    def act(self, action):
        self.dialled += action.kwargs["text"]
        seen = Observation(f"Dialled {self.dialled}.")
        return Transition(seen, terminated=len(self.dialled) == self.digits)

    def evaluate(self):
        jammed = Path(__file__).with_name("jammed.txt").read_text().split()
        code = self.codes[self.task][: self.digits]
        won = self.task not in jammed and rules.opens(self.dialled, code)
        return Evaluation(won, float(won))

    def get_env_state(self):
        return {"step_count": len(self.actions)}
"""
FINGERPRINTS = """
    def fingerprint(self, task):
        return self.codes[task]
"""
STRICT = "def opens(dialled, code):\n    return dialled == code\n"
LENIENT = "def opens(dialled, code):\n    return dialled >= code\n"
POLICY = """
import random

SKILL = {skill}


def act(turn):
    rng = random.Random(turn.seed)
    code = turn.first.partition("code ")[2][:3]
    done = turn.observation.partition("Dialled ")[2].rpartition("Dialled ")[2].partition(".")[0]
    if rng.random() < SKILL + 0.2 * len(turn.skills):
        return turn.admissible[int(code[min(len(done), 2)])]
    return rng.choice(turn.admissible)
"""
RECIPE = """
[benchmark]
name = "locks.py"
data = "data"

[tasks]
seeds = 2

[policy]
function = "agent.py:act"

[designer]
kind = "backplay"

[rigger]
attempts = 1
max_rollouts = 12
use_solutions = true

[skills]
forms = ["example"]

[learn]
rollouts = 2

[eval]
seeds = 2
"""
CODES = {"train-0": "101", "train-1": "011", "valid-0": "110", "test-0": "001", "test-1": "010"}


def write_project(folder=".", fingerprints=False):
    """Write the project, and return its recipe's path."""
    folder = Path(folder)
    (folder / "data").mkdir(parents=True)
    (folder / "locks.py").write_text(ADAPTER + (FINGERPRINTS if fingerprints else ""))
    (folder / "rules.py").write_text(STRICT)
    (folder / "jammed.txt").write_text("")
    write_codes(folder)
    write_policy(folder)
    (folder / "locks.toml").write_text(RECIPE)
    return folder / "locks.toml"


def write_codes(folder=".", **changed):
    codes = CODES | {name.replace("_", "-"): code for name, code in changed.items()}
    Path(folder, "data/codes.json").write_text(json.dumps(codes))


def write_policy(folder=".", skill=0.0):
    Path(folder, "agent.py").write_text(POLICY.format(skill=skill))
