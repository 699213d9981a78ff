"""A full disk, which a limit on the size of files stands in for."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ENVLAB, LAKE, envlab, lake_session, query

STUCK = "from envlab import Action\ndef act(turn):\n    return Action('do', {'text': 'up'})\n"
SCORE = "score", "demo", "--db=s.duckdb", "--policy=p.py:act", "--set=tasks.limit=1"


def limited(size, *command):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)


def fails_for_room(size, *words):
    done = limited(size, *ENVLAB, *words)
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr, done.stderr
    assert "Error: The disk is full" in done.stderr


@pytest.mark.parametrize("size", [0, 13_000, 60_000])
def test_a_session_that_could_not_be_created_is_created_once_there_is_room(size):
    Path("p.py").write_text(STUCK)
    fails_for_room(size, *SCORE)
    assert envlab(*SCORE, "--json")["episodes"] == 3


def test_a_session_keeps_its_episodes_and_goes_on():
    Path("p.py").write_text(STUCK)
    envlab(*SCORE)
    fails_for_room(3000, *SCORE, "--set=tasks.seeds=9")
    assert len(query(Path("s.duckdb"), "SELECT id FROM episodes")) >= 3
    assert envlab(*SCORE, "--set=tasks.seeds=9", "--json")["episodes"] == 9


def test_an_export_leaves_the_old_file_and_no_draft():
    lake_session().close()
    Path("r.html").write_text("old")
    fails_for_room(100, "export", "lake.duckdb", "r.html")
    assert Path("r.html").read_text() == "old" and not list(Path().glob(".envlab-*"))


def test_a_command_without_a_temporary_folder_says_why():
    LAKE.save("stack.json")
    Path("p.py").write_text(STUCK)
    fails_for_room(0, "judge", "stack.json", "--policy=p.py:act")


def test_a_file_is_written_whole_or_not_at_all():
    Path("kept.txt").write_text("old")
    code = "from envlab.core.disk import *; write_whole(Path('kept.txt'), 'x' * 200)"
    assert "File too large: 'kept.txt'" in limited(100, sys.executable, "-c", code).stderr
    assert [file.read_text() for file in Path().iterdir()] == ["old"]
