"""Exporting again takes back what is no longer approved, and nothing that is not envlab's."""

from pathlib import Path

import pytest

import envlab as api
from envlab import Stack
from envlab.exchange import importing
from envlab.exchange.exporting import export
from tests.support import HAND, lake_session


@pytest.fixture
def session():
    with lake_session("tasks.limit=2") as opened:
        opened.run()
        yield opened


def approved(session):
    return session.db.rows("FROM candidates WHERE decision = 'approved' ORDER BY id")


def reject(session, *candidates):
    for candidate in candidates:
        session.review.undo(candidate["id"])
        session.review.reject(candidate["id"])


def exported(session, out, format):
    return export(lambda query, *args: query(session.db, *args), session.path, Path(out), format)


def names(folder):
    return {file.stem for file in Path(folder).iterdir()}


@pytest.mark.parametrize("format", ["stacks", "checkpoints"])
def test_a_folder_loses_each_undone_stack_and_keeps_other_files(session, format):
    first, second = approved(session)
    exported(session, "out", format)
    HAND.save(f"out/{HAND.hash}.json")  # as from another session
    Path("out/mine.json").write_bytes(Path(f"out/{first['stack']}.json").read_bytes())
    reject(session, first)
    assert f"{first['stack']}.json" in exported(session, "out", format).notes[-1]
    assert names("out") == {second["stack"], HAND.hash, "mine"}
    session.review.undo(second["id"])
    assert exported(session, "out", "stacks").count == 0
    assert names("out") == {HAND.hash, "mine"}


def test_a_file_that_the_user_changed_stays_and_is_named(session):
    first, _ = approved(session)
    exported(session, "out", "stacks")
    file = Path(f"out/{first['stack']}.json")
    Stack.load(file).model_copy(update={"seed": 1}).save(file)
    reject(session, first)
    [note] = exported(session, "out", "stacks").notes
    assert file.name in note and Stack.load(file).seed == 1


def test_a_rejected_stack_does_not_come_back_as_an_imported_one(session):
    first, second = approved(session)
    exported(session, "out", "stacks")
    importing.save(session.db, importing.read(Path("out")))
    reject(session, first)
    exported(session, "out", "stacks")
    assert names("out") == {second["stack"]}


def test_a_single_file_goes_once_it_would_be_empty_if_it_is_the_sessions_own():
    def near_sighted(turn):  # it wins only from a Stage, and there by luck
        wanted = "left" if turn.seed % 2 else "down"
        wanted = "right" if turn.seed % 2 == 0 and "right: goal" in turn.observation else wanted
        return api.Action("do", {"text": wanted})

    with lake_session("tasks.limit=1", policy=near_sighted) as session:
        session.run()
        assert exported(session, "chat.jsonl", "chat").count
        Path("mine.jsonl").write_text(Path("chat.jsonl").read_text() + "{}\n")
        reject(session, *approved(session))
        assert "Removed" in exported(session, "chat.jsonl", "chat").notes[-1]
        assert "stays as it was" in exported(session, "mine.jsonl", "chat").notes[-1]
    assert Path("mine.jsonl").exists() and not Path("chat.jsonl").exists()
