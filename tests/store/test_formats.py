"""A session of each released format opens whole. The files in formats/ are never rewritten."""

import gzip
import hashlib
import json
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from envlab import InputError, Session, store
from envlab.adapters.frozenlake import adapter as frozenlake
from envlab.adapters.frozenlake.adapter import FrozenLake
from envlab.store import database, formats
from tests.learning import pupil
from tests.needs import need_model
from tests.support import ROOT

FORMATS = [int(path.stem) for path in ROOT.glob("tests/store/formats/*.json")]


def digest(db, view, columns):
    columns = [column.replace('"ladder"', "variants AS ladder") for column in columns]
    rows = db.query(f"SELECT {', '.join(columns)} FROM {view}")
    texts = sorted(json.dumps(row, sort_keys=True) for row in rows)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:16]


def unpacked(format):
    packed = ROOT / f"tests/store/formats/{format}.duckdb.gz"
    Path("old.duckdb").write_bytes(gzip.decompress(packed.read_bytes()))
    return json.loads(packed.with_name(f"{format}.json").read_text())


@pytest.mark.parametrize("format", FORMATS)
def test_every_view_holds_what_it_held_and_the_work_goes_on(format):
    views = unpacked(format)
    with Session("old.duckdb", policy=pupil) as session:
        db = session.db
        assert db.get("format") == formats.FORMAT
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
        later.setattr(formats, "MIGRATIONS", {2: "DELETE FROM step", 3: "FROM nowhere"})
        Session("old.duckdb")
    with Session("old.duckdb") as session:
        assert digest(session.db, "steps", views["steps"]["columns"]) == views["steps"]["digest"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_migrated_file_has_the_schema_of_a_new_one(format):
    unpacked(format)
    columns = """SELECT table_name, column_name, data_type, ordinal_position
                 FROM information_schema.columns ORDER BY ALL"""
    with (
        closing(database.Database(Path("old.duckdb"))) as old,
        closing(database.Database(Path("new.duckdb"), create=True)) as new,
    ):
        assert old.rows(columns) == new.rows(columns)


def test_an_older_session_plays_nothing_twice_and_lends_nothing_to_another_policy():
    unpacked(2)
    first_round = "SELECT id FROM candidates WHERE round = 1 AND decision = 'approved'"
    with Session("old.duckdb") as session:
        stored = set(session.db.values(first_round))
        assert stored
    with (
        Session("old.duckdb", policy=lambda turn: turn.admissible[0]) as session,
        pytest.warns(UserWarning, match="the policy"),
    ):
        session.resume()
        assert session.summary()["episodes"] == session.summary()["approved"] == 0
    with Session("old.duckdb", policy=pupil) as session:
        session.resume()
        assert set(session.db.values(f"{first_round} AND NOT outdated")) == stored


def test_an_older_session_keeps_its_scores_under_the_new_hashes(monkeypatch):
    need_model("minilm")
    # These were the held-out lakes when the file was written.
    monkeypatch.setattr(frozenlake, "held_out_lakes", lambda size: frozenlake.lakes(size)[1::2])
    unpacked(2)
    with Session("old.duckdb", policy=pupil) as session:
        before = store.arms.scores(session.db)
        session.resume()
        assert before and store.arms.scores(session.db) == before
        assert not session.db.rows("FROM episodes WHERE outdated OR version = 'unrecorded'")
        hashes = session.db.values("SELECT DISTINCT policy FROM iteration WHERE round = 1")
        assert hashes == [session.runner.policies.knowing(store.NOTHING).hash]


def test_a_migration_takes_secrets_out_of_the_recipe():
    unpacked(2)
    policy = {"url": "http://me:word@127.0.0.1:9/v1?key=word", "api_key_env": "KEY"}
    designer = {"url": "http://127.0.0.2:9/v1", "api_key_env": "KEY"}
    options = {"options": {"source": "http://127.0.0.1:9/a?token=word"}}
    patch = json.dumps({"policy": policy, "designer": designer, "benchmark": options})
    with duckdb.connect("old.duckdb") as old:
        old.execute(
            "UPDATE meta SET value = json_merge_patch(value, ?) WHERE key = 'recipe'", [patch]
        )
    with Session("old.duckdb") as session:
        assert "word" not in str(session.db.rows("FROM meta"))
        assert session.recipe.policy.url == "http://127.0.0.1:9/v1"
        assert session.recipe.policy.api_key_env == "KEY"
        assert session.recipe.designer.api_key_env is None


def test_an_older_session_keeps_nothing_of_a_task_that_now_plays_otherwise(monkeypatch):
    unpacked(2)
    start = FrozenLake.start

    def moved(env, task, seed):
        return start(env, "train-30" if task == "train-0" else task, seed)

    monkeypatch.setattr(FrozenLake, "start", moved)
    with (
        Session("old.duckdb", policy=pupil) as session,
        pytest.warns(UserWarning, match="the task train-0"),
    ):
        session.resume()
        unknown = session.db.values("SELECT DISTINCT task FROM episodes WHERE version = 'unknown'")
        assert "train-0" in unknown and "train-1" not in unknown
        assert not session.db.rows("FROM episodes WHERE task = 'train-0' AND NOT outdated")


def patched(patch):
    unpacked(2)
    with duckdb.connect("old.duckdb") as old:
        sql = "UPDATE meta SET value = json_merge_patch(value, ?) WHERE key = 'recipe'"
        old.execute(sql, [json.dumps(patch)])


def test_a_warm_start_of_grpo_becomes_imitation_before_it():
    patched({"learn": {"by": "grpo"}, "train": {"warm_start": 2}})
    with Session("old.duckdb") as session:
        assert session.recipe.learn.learners == ["imitation", "grpo"]
        assert store.meta.recipe_of_results(session.db)["learn"]["by"] == "grpo"


@pytest.mark.parametrize(("revision", "other"), [(None, True), (1, True), (2, False)])
def test_a_migration_notes_whether_a_model_has_read_the_first_prompts(revision, other):
    patched({"policy": {"revision": revision}})
    with Session("old.duckdb") as session:
        assert store.meta.UNRECORDED.get(session.db).other_prompts is other


def test_a_migration_parts_the_depth_from_the_round_and_keeps_the_policys_own_score():
    unpacked(2)
    with duckdb.connect("old.duckdb") as old:
        old.execute("UPDATE iteration SET round = 3 WHERE id = 1")
        old.execute("DELETE FROM measurement; INSERT INTO measurement VALUES (1, 'lake', 0)")
    with Session("old.duckdb") as session:
        places = session.db.rows("SELECT DISTINCT round, depth FROM iterations ORDER BY ALL")
        assert [tuple(place.values()) for place in places] == [(1, 1), (1, 3), (2, 1)]
        [measured] = session.db.rows("FROM measurements")
        assert (measured["episode"], measured["kind"], measured["task"]) == (1, "lake", "train-0")
