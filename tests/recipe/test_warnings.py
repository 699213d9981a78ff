"""Tasks that are set aside, and solutions that are missing."""

import json
import shutil
from itertools import islice
from pathlib import Path

import pytest

from envlab import InputError, Session, Stack, export, load_recipe, play
from envlab.recipe.doctor import examine_recipe
from tests.needs import need_data, need_module
from tests.pilot import WIDE, lab
from tests.support import envlab, lake_recipe, lake_session, query

ADAPTER = """
from envlab import InputError, Task
from envlab.adapters.frozenlake.adapter import FrozenLake

class Cracked(FrozenLake):
    def tasks(self):
        kept = [t for t in super().tasks() if int(t.id.partition("-")[2]) < 4]
        return [Task(t.id, t.split, t.held_out, excluded="It is [thin]." * (t.id == "train-2"))
                for t in kept]

    def check_task_data(self, task):
        if task.endswith("-1"):
            raise InputError("Its map is torn.")

    def solution(self):
        return None
"""
POLICY = "def first(turn):\n    return turn.admissible[0]\n"
CRACKED = ["benchmark.name=cracked.py", "tasks.limit=4", "eval.limit=2", "eval.seeds=1"]
ASIDE = ["Task train-2 is set aside. It is [thin].", "Task train-1 is set aside. Its map is torn."]


@pytest.fixture(autouse=True)
def files():
    Path("cracked.py").write_text(ADAPTER)
    Path("policy.py").write_text(POLICY)


def run(command, *words, changes=()):
    sets = [word for change in [*CRACKED, *changes] for word in ("--set", change)]
    return envlab(command, "demo", "--db", "a.duckdb", "--policy", "policy.py:first", *sets, *words)


def chosen(*changes):
    with (recipe := lake_recipe(*CRACKED, *changes)).benchmarks() as benchmarks:
        return [task.id for task in recipe.training_tasks(benchmarks)]


@pytest.mark.parametrize("runtime", ["inline", "worker"])
def test_broken_tasks_are_named_first_and_the_rest_are_scored(runtime):
    lines = run("score", changes=[f"benchmark.runtime={runtime}"]).splitlines()
    said = [line.removeprefix("Warning: ") for line in lines if line.startswith("Warning")]
    assert said == ASIDE
    played = query("a.duckdb", "SELECT DISTINCT task FROM episodes ORDER BY 1")
    assert [row["task"] for row in played] == ["train-0", "train-3"]


def test_the_report_names_held_out_tasks_that_were_set_aside():
    assert "Warning: Task test-1 is set aside. Its map is torn." in run("score", "--held-out")
    export("a.duckdb", "report.html")
    assert "Task test-1 is set aside" in Path("report.html").read_text()


def test_mending_a_task_takes_its_warning_away():
    run("score")
    Path("cracked.py").write_text(ADAPTER.replace('"-1"', '"-9"'))
    with Session("a.duckdb") as session, pytest.warns(UserWarning):
        assert session.runner and not any("train-1" in w for w in session.summary()["warnings"])


async def test_the_lab_shows_them_before_anything_is_played():
    async with lab(lake_session(*CRACKED), WIDE) as user:
        await user.sees("3 warnings on the Score page")
        await user.press("1", ASIDE[0])


def test_which_tasks_are_chosen():
    assert chosen("tasks.limit=2") == ["train-0"]  # no other takes the place of a broken one
    assert chosen("tasks.limit=2", 'tasks.exclude=["train-1", "train-2"]') == ["train-0", "train-3"]
    assert chosen('tasks.ids=["train-1", "train-2"]') == ["train-2"]
    with pytest.raises(InputError, match=r"No task of \[tasks\] can be played.*torn"):
        chosen('tasks.ids=["train-1"]')
    with pytest.raises(InputError, match="no task 'train-33'"):
        chosen('tasks.exclude=["train-33"]')


def test_a_broken_task_is_refused_alone_and_skipped_by_verify_and_doctor():
    with pytest.raises(InputError, match="train-1: Its map is torn"):
        play(Stack(benchmark="cracked", task="train-1"), [], recipe=lake_recipe(*CRACKED))
    found = envlab("verify", "cracked.py", "--limit", 2, "--json")
    assert found["tasks"] == 1 and [one["task"] for one in found["set_aside"]] == ["train-1"]
    warned = [one.detail for one in islice(examine_recipe(lake_recipe(*CRACKED)), 2, 5)]
    assert warned[:2] == ASIDE and "policy.examples and rigger.use_solutions" in warned[2]


def test_games_without_walkthroughs_are_announced_before_any_episode(tmp_path):
    need_module("alfworld")
    source = sorted(need_data("alfworld").glob("json_2.1.1/valid_train/*simple*/*/game.tw-pddl"))[
        :2
    ]
    games = [tmp_path / "data" / path.relative_to(path.parents[4]) for path in source]
    for path, game in zip(source, games, strict=True):
        game.parent.mkdir(parents=True)
        shutil.copy(path, game)
    recipe = load_recipe("alfworld-small", ["benchmark.data=data", "designer.kind=backplay"])

    def warnings(name):
        with Session(name, recipe, policy=lambda turn: turn.admissible[0]) as session:
            assert session.summary()["episodes"] == 0
            return session.summary()["warnings"]

    assert warnings("new.duckdb") == []
    games[0].write_text(json.dumps(json.loads(games[0].read_text()) | {"walkthrough": []}))
    games[1].write_text("[1]")
    aside, unsolved = warnings("old.duckdb")
    assert "is set aside. Cannot read the game" in aside
    assert "asks for known solutions, in rigger.use_solutions" in unsolved
