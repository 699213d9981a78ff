"""Reading a session that is held or read-only, resuming after errors, and undoing."""

import os
from pathlib import Path

import pytest

from envlab import Decision, InputError, Session, read_session
from envlab.service.channel import send
from envlab.service.messages import Decide
from envlab.store.iterations import NewIteration
from tests.learning import evolve, learning_session
from tests.support import LAKE, envlab, hook, lake_session, one_row

COUNT = "SELECT count(*) AS n FROM episodes"


def test_a_session_that_a_program_holds_can_be_read_but_not_changed():
    with lake_session("tasks.limit=1") as session:
        episodes = session.run(None)["episodes"]
        assert read_session(session.path, COUNT)["n"][0] == episodes > 0
        assert envlab("export", session.path, "e.jsonl", "--json")["count"] == episodes
        with pytest.raises(InputError, match="only be read"):
            send(session.path, Decide(candidates=[1], decision=Decision(True)))
        assert session.summary()["approved"] == 0


def test_a_session_in_a_read_only_folder_is_read_and_left_alone(monkeypatch):
    with lake_session("tasks.limit=1", path="shelf/s.duckdb") as session:
        episodes = session.run(None)["episodes"]
    before = session.path.read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "shelf")  # for root too
    with Session(session.path) as again:
        assert again.summary()["episodes"] == episodes
        with pytest.raises(InputError, match="read-only"):
            again.review.approve(1)
    assert session.path.read_bytes() == before


def test_a_baseline_that_a_component_stopped_is_played_again_on_resuming():
    broken, errors = LAKE.wrap(hook("filter_action", "return 1 / 0")), []
    for first in (True, False):
        with lake_session("tasks.limit=1") as session:
            if first:
                session.review.begin(NewIteration(base=broken, kind=""))
            assert len(session.run()["failed"]) == 1
            errors.append(one_row(session.db, f"{COUNT} WHERE outcome = 'error'")["n"])
    assert 0 < errors[0] < errors[1]


def test_an_undo_withdraws_the_rounds_that_rested_on_it_and_they_can_be_done_again():
    sql = "SELECT DISTINCT round FROM scores ORDER BY 1"
    with learning_session("tasks.limit=2", "eval.limit=2") as session:
        evolve(session, 2)
        episodes, db = session.summary()["episodes"], session.db
        first = one_row(db, "FROM candidates WHERE decision = 'approved' ORDER BY id")
        session.review.undo(first["id"])
        assert db.values(sql) == [] and session.summary()["episodes"] == episodes
        assert db.values("SELECT DISTINCT stale FROM skills WHERE stack = ?", first["stack"]) == [
            True
        ]
        assert not db.rows("FROM candidates WHERE round = 2 AND decision = 'approved'")
        evolve(session, 2)
        assert db.values(sql) == [1, 2]
