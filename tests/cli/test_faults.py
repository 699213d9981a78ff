"""Real processes that are killed, starved or handed damaged files."""

import multiprocessing
import os
import random
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from envlab.llm import files
from tests.learning import evolve, learning_session
from tests.needs import need, need_model
from tests.support import ENVLAB, envlab, lake_session, one_row, query, skater, until

SMALL = ["--set=policy.examples=0", "--set=designer.kind=backplay", "--set=tasks.max_steps=3"]
COUNTS = "SELECT (SELECT count(*) FROM episodes) AS episodes, (SELECT count(*) FROM decisions) AS n"
RECORD = [
    """SELECT stack, purpose, seed, outcome, n, action FROM episodes
       JOIN steps ON episode = id ORDER BY ALL""",
    "SELECT task, round, attempt, stack, verdict, decision, wins FROM candidates ORDER BY ALL",
    "SELECT count(*) FROM decisions",
    "SELECT arm, round, text FROM skills ORDER BY ALL",
    "SELECT arm, round, task, seed, outcome FROM scores ORDER BY ALL",
]


def small_run(*more):
    model = f"--set=policy.model={need_model('smollm2-135m')}"
    return ["run", "demo", "--db", "s.duckdb", "--approve", "auto", model, *SMALL, *more]


def episodes(path="s.duckdb"):
    return query(Path(path), COUNTS)[0]["episodes"]


def unshared(flags):
    command = ["unshare", "--map-root-user", flags]
    works = shutil.which("unshare") and not subprocess.run([*command, "true"]).returncode
    need(works, "this machine has no user namespaces")
    return command


def short_experiment(path):
    return learning_session("eval.limit=3", "eval.seeds=1", "learn.rollouts=2", path=path)


def live(folder, pipe):
    """Works on the session, and tells of each commit, until it is killed."""
    os.chdir(folder)
    with short_experiment("killed.duckdb") as session:
        transaction, told = session.db.transaction, [session.db.version]

        @contextmanager
        def telling():
            with transaction():
                yield
            if session.db.version != told[-1]:
                told.append(session.db.version)
                pipe.send(one_row(session.db, COUNTS))

        session.db.transaction = telling
        evolve(session, 2)
        time.sleep(60)


def test_nothing_is_lost_or_doubled_by_kill_9_at_50_moments():
    with short_experiment("whole.duckdb") as whole:
        evolve(whole, 2)
        expected, total = list(map(whole.db.rows, RECORD)), whole.summary()["episodes"]
    rng, context = random.Random(0), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "envlab.adapters.frozenlake.adapter"])
    for moment in sorted(rng.sample(range(total), 50)):
        heard, pipe = context.Pipe(duplex=False)
        (process := context.Process(target=live, args=(Path.cwd(), pipe))).start()
        pipe.close()
        while (seen := heard.recv())["episodes"] < moment:
            pass
        time.sleep(rng.random() * 0.02)
        process.kill()
        process.join()
        with suppress(EOFError):
            while True:
                seen = heard.recv()
        [found] = query(Path("killed.duckdb"), COUNTS)
        assert process.exitcode == -signal.SIGKILL
        assert found["episodes"] >= seen["episodes"] and found["n"] >= seen["n"]
    with short_experiment("killed.duckdb") as resumed:
        evolve(resumed, 2)
        assert list(map(resumed.db.rows, RECORD)) == expected


def test_sql_works_during_a_run_a_second_writer_is_refused_and_ctrl_c_keeps_the_work():
    args = small_run("--set=tasks.limit=100", "--set=policy.threads=1")
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    options = {"stderr": subprocess.PIPE, "process_group": 0, "preexec_fn": hearing}
    with subprocess.Popen([*ENVLAB, *args], **options) as run:
        try:
            until(Path("s.duckdb").exists)
            seen = until(episodes)
            assert "in use by another process" in envlab(*args, code=2)
        finally:
            os.killpg(run.pid, signal.SIGINT)
        said = run.stderr.read().decode()
    assert "Finished work is kept" in said and "Traceback" not in said and run.returncode == 130
    assert episodes() >= seen


def test_a_full_disk_stops_the_run_and_leaves_the_session_whole():
    command = shlex.join([*ENVLAB, *small_run("--set=tasks.limit=100")])
    script = f"""mkdir disk; mount -t tmpfs -o size=16m none disk; cd disk
                 {command}; code=$?; cp s.duckdb* ..; exit $code"""
    with subprocess.Popen(
        [*unshared("--mount"), "sh", "-c", script], stderr=subprocess.PIPE
    ) as run:
        assert b"train-0" in run.stderr.readline()
        with suppress(OSError):
            Path(f"/proc/{run.pid}/cwd/filler").write_bytes(bytes(2**24))
        said = run.stderr.read().decode()
    assert run.returncode == 1 and "Cannot write to" in said and "No space left" in said
    assert "Traceback" not in said
    broken = "FROM episodes WHERE length <> (SELECT count(*) FROM steps WHERE episode = id)"
    assert episodes() >= 4 and not query(Path("s.duckdb"), broken)


def test_a_killed_worker_costs_one_episode_which_is_an_error_and_no_loss():
    killed = []

    def killer(turn):
        if turn.history and not killed:
            killed.extend(p for p in psutil.Process().children() if p not in before)
            for worker in killed:
                worker.kill()
        return skater(turn)

    before = psutil.Process().children()
    with lake_session("benchmark.runtime=worker", "tasks.limit=1", policy=killer) as session:
        summary = session.run()
        [error] = session.db.rows("FROM episodes WHERE outcome = 'error'")
    assert (summary["approved"], summary["failed"]) == (1, [])
    assert error["error_source"] == "benchmark" and "worker died" in error["error"]


def test_an_interrupted_download_leaves_no_model_and_the_next_one_is_whole(monkeypatch):
    body, cut = b"GGUF" + random.Random(0).randbytes(200_000), threading.Event()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for name, value in {"X-Repo-Commit": "a" * 40, "ETag": '"b"'}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body if cut.is_set() else body[:50_000])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
        monkeypatch.setenv("HF_HOME", str(Path("hub").resolve()))
        name = "someone/model/model.gguf"
        assert "Could not download" in envlab("models", "pull", name, code=2)
        assert not files.on_disk(name)
        cut.set()
        assert Path(envlab("models", "pull", name, "--json")["path"]).read_bytes() == body
        hub.shutdown()


def test_a_truncated_or_changed_model_and_a_changed_recipe_are_named():
    whole = files.locate(need_model("smollm2-135m"))
    with whole.open("rb") as file:
        Path("m.gguf").write_bytes(file.read(5_000_000))
    args = small_run("--set=policy.model=m.gguf", "--set=tasks.limit=1")
    assert "may be cut short" in envlab(*args, code=2)
    shutil.copy(whole, "m.gguf")
    count = envlab(*args, "--json")["episodes"]
    assert "another tasks.max_steps" in envlab(*args, "--set=tasks.max_steps=9", code=2)
    with Path("m.gguf").open("ab") as file:
        file.write(bytes(32))
    assert f"The earlier {count} episodes" in envlab(*args)
    assert episodes() > count > 0


@pytest.mark.parametrize("damage", ["cut", "overwritten", "newer"])
def test_a_damaged_or_newer_session_is_named_and_left_as_it_is(damage):
    with lake_session("tasks.limit=1") as session:
        session.run()
        if damage == "newer":
            session.db.set("format", 99)
    data = session.path.read_bytes()
    half = len(data) // 2
    data = {"cut": data[:half], "overwritten": data[:half] + b"x" * half, "newer": data}[damage]
    session.path.write_bytes(data)
    for command in (
        ("sql", session.path, "FROM steps, episodes"),
        ("export", session.path, "e.jsonl"),
    ):
        assert ("newer envlab" if damage == "newer" else "damaged") in envlab(*command, code=2)
    assert session.path.read_bytes() == data


def test_the_demo_runs_with_no_network():
    need_model("smollm2-360m")
    args = "run demo --approve auto --set tasks.limit=1 --set rigger.attempts=1"
    done = subprocess.run([*unshared("--net"), *ENVLAB, *args.split()], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert query(Path("sessions/demo.duckdb"), "FROM candidates WHERE author = 'model'")


def test_output_is_utf8_under_an_ascii_locale(monkeypatch):
    recipe = 'description = "Grüße, 世界"\n[benchmark]\nname = "toy24"\n'
    Path("recipe.toml").write_text(recipe, encoding="utf-8")
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    monkeypatch.setenv("PYTHONCOERCECLOCALE", "0")
    assert 'description = "Grüße, 世界"' in envlab("recipe", "recipe.toml")
