import shutil
import signal
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pytest
from pydantic import ValidationError

from envlab import InputError, store
from envlab.core.records import Task
from envlab.harness.game import play
from envlab.llm.reply import Reply
from envlab.store import Rollout, database, exports, formats, queries
from envlab.store.database import Database
from tests.support import HAND, WIN, hook, one_row, until

PATH = Path("s.duckdb")
ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000)"


@pytest.fixture
def db():
    with closing(Database(PATH, create=True)) as opened:
        yield opened


def test_prompts_come_back_exactly(db, benchmarks):
    prompts = ["task\n>", "task\n> a\n雪\n>", "task\n[left out]\n>", "other"]
    rollout = Rollout(
        play(HAND, WIN, benchmarks), replies=[Reply("", "raw \ud800", p) for p in prompts]
    )
    number = store.episodes.save(db, rollout, Task(HAND.task, "train", False), "manual")
    assert [store.browsing.step(db, number, n).prompt for n in (1, 2, 3, 4)] == prompts
    assert one_row(db, "SELECT reply FROM steps")["reply"] == "raw ?"


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM meta",
        "SELECT 1; DROP TABLE meta",
        "COPY meta TO 'out.csv'",
        "ATTACH 'out.csv'",
        "FROM read_text('notes.txt')",
        "SET enable_external_access = true",
        "INSTALL httpfs",
        "EXPLAIN ANALYZE DELETE FROM meta",
        "SELECT nonsense FROM",
        "FROM enable_logging(storage = 'stdout')",
        "SELECT (FROM checkpoint())",
        "FROM query('FROM enable_logging()')",
    ],
)
def test_a_query_can_only_read_the_session(db, sql):
    Path("notes.txt").write_text("private")
    with pytest.raises(InputError):
        db.query(sql)
    assert db.get("format") == formats.FORMAT and not Path("out.csv").exists()


def test_an_endless_query_is_stopped(db, monkeypatch):
    monkeypatch.setattr(queries, "SECONDS", 0.1)
    with pytest.raises(InputError, match="limit"):
        db.query(ENDLESS)


@contextmanager
def ctrl_c():
    """Presses Ctrl-C during the block, which must end with `KeyboardInterrupt`."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


@pytest.mark.timeout(60, method="thread")
def test_ctrl_c_ends_a_users_query_before_its_limit(db, monkeypatch):
    monkeypatch.setattr(queries, "SECONDS", 600)
    with ctrl_c():
        db.query(ENDLESS)
    assert db.query("SELECT 1 AS one") == [{"one": 1}]


@pytest.mark.parametrize("method", ["rows", "execute"])
def test_ctrl_c_inside_duckdb_is_a_keyboard_interrupt_and_the_session_goes_on(db, method):
    db.execute("SET threads = 1")  # DuckDB then looks for signals all through a query
    with ctrl_c():
        getattr(db, method)(ENDLESS)
    db.set("after", 1)
    assert db.get("after") == 1


def test_ctrl_c_as_a_transaction_begins_leaves_none_open(db, monkeypatch):
    writer = db._writer

    def begin():
        writer.begin()
        raise RuntimeError("Query interrupted")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(db, "_writer", Mock(wraps=writer, begin=begin))
        db.set("before", 1)
    db.set("after", 1)
    assert (db.get("before"), db.get("after")) == (None, 1)


def test_a_failed_transaction_stores_nothing(db):
    with pytest.raises(KeyError), db.transaction():
        db.set("half", 1)
        raise KeyError
    assert db.get("half") is None


def test_an_older_format_is_migrated_and_a_newer_one_refused(monkeypatch):
    Database(PATH, create=True).close()
    with monkeypatch.context() as later:
        later.setitem(formats.MIGRATIONS, 4, "ALTER TABLE call ADD COLUMN extra INTEGER")
        later.setattr(formats, "FORMAT", 4)
        with closing(Database(PATH)) as db:
            assert (db.get("format"), db.rows("SELECT extra FROM call")) == (4, [])
    with pytest.raises(InputError, match="newer envlab"):
        Database(PATH)


def test_another_file_is_refused_and_left_alone():
    PATH.write_text("my notes")
    with duckdb.connect("other.duckdb") as other:
        other.execute("CREATE TABLE mine (x INTEGER)")
    for path in (PATH, Path("other.duckdb")):
        before = path.read_bytes()
        with pytest.raises(InputError, match="not an envlab session"):
            Database(path, create=True)
        assert path.read_bytes() == before


def test_a_query_gives_json_values(db):
    [row] = db.query("SELECT histogram(DATE '2026-01-02') AS h, 1.5 AS d, 'nan'::DOUBLE AS n")
    assert row == {"h": {"2026-01-02": 1}, "d": 1.5, "n": None}


def test_the_log_of_a_deleted_session_does_not_spoil_a_new_one(db):
    db.set("old", 1)
    Path("new.duckdb.wal").write_bytes(Path(f"{PATH}.wal").read_bytes())
    with closing(Database(Path("new.duckdb"), create=True)) as new:
        assert new.get("old") is None


def test_a_value_that_does_not_fit_is_refused_and_not_stored_as_null(db):
    with pytest.raises(duckdb.Error):
        db.insert("call", attempt=2**40)


def test_a_files_name_does_not_decide_what_is_wrong_with_it():
    Path("clock.duckdb").write_text("my notes")
    with pytest.raises(InputError, match="not an envlab session"):
        Database(Path("clock.duckdb"))
    with pytest.raises(InputError, match="question mark"):
        Database(Path("why?.duckdb"), create=True)


@pytest.mark.parametrize("change", ["RENAME task TO name", "ALTER length TYPE VARCHAR USING 'x'"])
def test_a_column_that_no_longer_fits_its_record_is_an_error(db, benchmarks, change):
    rollout = Rollout(play(HAND, WIN, benchmarks))
    store.episodes.save(db, rollout, Task(HAND.task, "train", False), "manual")
    assert db.records(store.EpisodeSummary, "FROM episode")[0].length == 4
    db.execute("CREATE TABLE changed AS FROM episode")
    db.execute(f"ALTER TABLE changed {change}")
    with pytest.raises(ValidationError):
        db.records(store.EpisodeSummary, "FROM changed")


def test_an_answer_too_large_beside_a_run_is_refused_and_the_run_goes_on(db, monkeypatch):
    monkeypatch.setattr(queries, "MAX_RESULT", 10**6)
    with pytest.raises(InputError, match="Ask for less"):
        db.query("SELECT repeat('x', 1000) FROM range(10000)")
    db.set("after", 1)
    assert db.get("after") == 1


def test_a_copy_of_the_file_alone_soon_holds_a_write(db, monkeypatch):
    def copied():
        shutil.copy(PATH, copy := Path("copy.duckdb"))
        with suppress(InputError), closing(Database(copy, read_only=True)) as other:
            return other.get("note")

    db.close()
    monkeypatch.setattr(database, "CHECKPOINT_SECONDS", 0.05)
    with closing(Database(PATH)) as held:
        held.set("note", "kept")
        assert until(copied, 10) == "kept"


def test_long_episodes_come_back_whole_and_are_exported_in_pages_of_bytes(
    db, benchmarks, monkeypatch
):
    def read(query, *args):
        pages.extend(args)
        return query(db, *args)

    long = HAND.wrap(hook("filter_observation", "return Observation('雪' * 100_000)"))
    episodes, pages = [play(stack, WIN, benchmarks) for stack in (HAND, HAND, long, long)], []
    for episode in episodes:
        store.stacks.save(db, episode.stack)
        number = store.episodes.save(db, Rollout(episode), Task("t", "train", False), "manual")
        assert store.episodes.load(db, number) == episode
    monkeypatch.setattr(exports, "PAGE_BYTES", 10**6)
    found = list(exports.paged(read, exports.all_ids, exports.documents))
    assert [one["id"] for one in found] == [1, 2, 3, 4] and pages == [[1, 2], [3], [4]]
