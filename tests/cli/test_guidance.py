"""Progress, and the command that each result names as the next."""

import shlex
import sys
from pathlib import Path

import pytest

from envlab import InputError
from envlab.cli import app, progress
from envlab.tools import task_list
from tests.own_task import NO_MODEL, desk
from tests.support import envlab, lake_session

CAREFUL = """import json
from envlab import Action

def act(turn):
    task = next(t for t in map(json.loads, open("tasks.jsonl")) if t["id"] == turn.task)
    fix, device = task["expected"]
    user = task["state"]["devices"][device]["owner"]
    steps = [Action("find_devices", {"user": user}), Action(fix, {"device": device})]
    return [*steps, Action("reply", {"text": "Done."})][min(2, len(turn.history))]

def idle(turn):
    return Action("reply", {"text": "No."})
"""


def following(said):
    [line] = [line for line in said.splitlines() if line.startswith("Next: envlab ")]
    return shlex.split(line)[2:]


def test_a_terminal_gets_one_live_line_and_a_log_few(monkeypatch, capsys):
    for done in range(200):
        progress.progress(f"{done} of 200 waves counted ({200 - done} left)")
    assert capsys.readouterr().err == "0 of 200 waves counted (200 left)\n"
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    progress.progress("one\nline that is too long to fit \x1b[2J")
    progress.say("It stays.")
    assert capsys.readouterr().err == "\r\x1b[Kone line that is to\r\x1b[KIt stays.\n"


def test_a_new_project_leads_to_its_check_and_that_to_a_held_out_score(monkeypatch):
    checking = envlab("init", "mine").partition("Next: cd mine && envlab ")[2]
    monkeypatch.chdir("mine")
    checked = envlab(*shlex.split(checking))
    assert "40 tasks: doing nothing wins 0. The search wins" in checked
    assert following(checked) == ["score", "recipe.toml", "--held-out"]


def test_a_misspelt_key_of_a_task_is_named():
    with pytest.raises(InputError, match=r"the key prompt is missing\. Is promt a typo for it"):
        task_list.read([{"id": "t1", "promt": "Hello."}])


def test_a_score_leads_to_teaching_or_else_to_stress_and_that_to_hardening():
    desk()
    Path("agent.py").write_text(CAREFUL)
    changes = [f"--set={change}" for change in (*NO_MODEL, "stress.rollouts=40")]
    weak = envlab("score", "recipe.toml", "--db=weak.duckdb", "--policy=agent.py:idle", *changes)
    assert following(weak) == ["eval", "weak.duckdb"]
    good = envlab("score", "recipe.toml", "--policy=agent.py:act", *changes)
    assert following(good) == ["score", "sessions/recipe.duckdb", "--stress"]
    assert following(envlab(*following(good))) == ["harden", "sessions/recipe.duckdb"]


def test_reviews_lead_to_teaching():
    with lake_session() as session:
        session.run(None)
    approving = following(envlab("review", "lake.duckdb"))
    assert following(envlab(*approving)) == ["eval", "lake.duckdb"]


def test_hardening_never_writes_into_the_session_that_it_starts_from():
    lake_session().close()
    assert "a new session" in envlab("harden", "lake.duckdb", "--db=lake.duckdb", code=2)
    assert "the file of a session" in envlab("harden", "demo", code=2)


def test_a_score_of_nothing_but_errors_claims_no_success():
    Path("agent.py").write_text("def act(turn):\n    raise RuntimeError('no luck')")
    said = envlab("score", "demo", "--policy=agent.py:act", "--set=tasks.limit=1", code=1)
    assert "no luck" in said and "Success" not in said


def test_a_files_error_is_said_in_words():
    error = PermissionError(13, "Permission denied", "tasks.jsonl")
    assert app._message(error) == "tasks.jsonl: Permission denied."
