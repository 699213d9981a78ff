"""`--hours` stops a run with what it has, and the same command goes on."""

from pathlib import Path

import pytest

from tests.learning import planted
from tests.needs import need_model
from tests.support import ROOT, envlab, query

# With $SLOW it dawdles, and so uses up any time.
AGENT = f"""
import os, sys, time
sys.path.append({str(ROOT)!r})
from tests.support import skater

def act(turn):
    if os.environ.get("SLOW"):
        time.sleep(1)
    return skater(turn)
"""
FLAGS = ["demo", "--db=s.duckdb", "--policy=agent.py:act", "--set=designer.kind=backplay", "--json"]
SECONDS = f"--hours={3 / 3600}"


@pytest.fixture(autouse=True)
def agent():
    Path("agent.py").write_text(AGENT)


def test_a_score_ends_with_the_tasks_that_were_played(monkeypatch):
    flags = [*FLAGS, "--set=tasks.seeds=40"]
    envlab("score", *flags, "--set=tasks.limit=1")
    monkeypatch.setenv("SLOW", "yes")
    found = envlab("score", *flags, "--set=tasks.limit=3", SECONDS)
    assert (found["tasks"], found["episodes"]) == (1, 40)
    monkeypatch.delenv("SLOW")
    assert envlab("score", *flags, "--set=tasks.limit=3")["tasks"] == 3


def test_rounds_end_with_a_score_of_the_last_one_that_was_learned():
    need_model("minilm")
    changes = *planted("harnessed"), "eval.every=100", "eval.seeds=1", "tasks.limit=1"
    flags = [*FLAGS, *(f"--set={change}" for change in changes)]
    assert not envlab("evolve", *flags, "--rounds=1", "--set=eval.limit=2")["stopped"]
    found = envlab("evolve", *flags, "--rounds=100", "--set=eval.limit=5", SECONDS)
    [last] = query("s.duckdb", "SELECT max(round) AS round FROM arms")
    assert found["stopped"] and found["round"] == last["round"] < 100
    assert found["arms"]["harnessed"]["episodes"] == 5
    assert found["next"] == "envlab export s.duckdb report.html"


@pytest.mark.parametrize("hours", ["0", "-1", "nan", "inf"])
def test_a_time_that_is_none_is_refused(hours):
    assert "--hours takes a number" in envlab("eval", "demo", f"--hours={hours}", code=2)
