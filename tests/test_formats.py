"""A session of each released format opens whole. The files in formats/ are never rewritten."""

import gzip
import hashlib
import json
from contextlib import closing
from pathlib import Path

import pytest

from envlab import InputError, Session, store
from envlab.store import database
from tests.support import ROOT, skater

FORMATS = [int(path.stem) for path in ROOT.glob("tests/formats/*.json")]


def digest(db, view, columns):
    rows = db.query(f"SELECT {', '.join(columns)} FROM {view}")
    texts = sorted(json.dumps(row, sort_keys=True) for row in rows)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:16]


def unpacked(format):
    packed = ROOT / f"tests/formats/{format}.duckdb.gz"
    Path("old.duckdb").write_bytes(gzip.decompress(packed.read_bytes()))
    return json.loads(packed.with_name(f"{format}.json").read_text())


@pytest.mark.parametrize("later", [[], ["ALTER TABLE call ADD COLUMN extra INTEGER"]])
@pytest.mark.parametrize("format", FORMATS)
def test_every_view_holds_what_it_held_and_the_work_goes_on(format, later, monkeypatch):
    views = unpacked(format)
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, *later])
    with Session("old.duckdb", policy=skater) as session:
        db = session.db
        assert db.get("format") == 1 + len(database.MIGRATIONS)
        for view, kept in views.items():
            assert digest(db, view, kept["columns"]) == kept["digest"], view
        for row in db.rows("FROM episodes WHERE id % 10 = 1"):
            episode = store.episodes.load(db, row["id"])
            assert (episode.stack.hash, len(episode.steps)) == (row["stack"], row["length"])
        assert any(store.arms.knowledge(db, arm["id"]).skills for arm in db.rows("FROM arms"))
        before = session.summary()
        assert before["waiting"] and session.run()["approved"] > before["approved"]


@pytest.mark.parametrize("format", FORMATS)
def test_reading_alone_leaves_an_older_file_as_it_is(format):
    views, path = unpacked(format), Path("old.duckdb")
    before = path.read_bytes()
    Path("notes.txt").write_text("private")
    with closing(database.Database(path, read_only=True)) as db:
        for view, kept in views.items():
            assert digest(db, view, kept["columns"]) == kept["digest"], view
        assert db.query("FROM labels") == [] and db.query("SELECT lora FROM scores")
        with pytest.raises(InputError):
            db.query("FROM read_text('notes.txt')")
    assert path.read_bytes() == before


def test_a_migration_that_fails_changes_nothing(monkeypatch):
    views = unpacked(1)
    with monkeypatch.context() as later, pytest.raises(Exception, match="nowhere"):
        later.setattr(database, "MIGRATIONS", ["DELETE FROM step", "FROM nowhere"])
        Session("old.duckdb")
    with Session("old.duckdb") as session:
        assert digest(session.db, "steps", views["steps"]["columns"]) == views["steps"]["digest"]
