"""Models elsewhere: an OpenAI-compatible server, and Ray. Everything stays on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
import requests

from envlab import InputError, Session
from envlab.core.errors import Cancelled, ModelError
from envlab.llm import files, server
from envlab.llm.model import ModelSettings, Request
from tests.needs import need, need_model, need_module
from tests.support import LAKE, lake_recipe, until

ASK = Request([{"role": "user", "content": "Which way?"}], ("left", "right"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@pytest.fixture
def llama_server():
    need(shutil.which("llama-server"), "llama-server is not on PATH")
    model, port = files.locate(need_model("smollm2-135m")), str(free_port())
    command = [
        "llama-server",
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "-c",
        "6000",
        "-np",
        "4",
        "-t",
        "1",
    ]

    def healthy():
        try:
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(healthy)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def test_both_roles_can_be_a_real_llama_server(llama_server):
    changes = (
        "designer.kind=model",
        f"policy.url={llama_server}",
        "policy.style=chat",
        "policy.examples=0",
    )
    with Session(
        "s.duckdb", lake_recipe(*changes, "tasks.limit=1", "tasks.max_steps=1")
    ) as session:
        for _ in range(3):
            session.advance(1)
        summary = session.summary()
        assert (summary["failed"], summary["errors"], summary["candidates"]) == ([], 0, 1)
        assert session.db.row("SELECT min(reply_tokens) AS n FROM steps")["n"] > 0


@pytest.fixture
def mock(monkeypatch):
    """A server that gives its answers in order: a status, a delay or a reply."""
    monkeypatch.setattr(server, "PAUSES", (0, 0, 0))
    monkeypatch.setenv("MOCK_KEY", "secret")
    answers, keys, done = [], [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200), self.end_headers()

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            keys.append(self.headers["Authorization"])
            if (answer := answers.pop(0)) is None:
                done.wait()
                return
            self.send_response(answer if isinstance(answer, int) else 200), self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{http.server_port}/v1"
        yield (
            server.Server(
                ModelSettings(url=url, timeout=1, api_key_env="MOCK_KEY"), threading.Event()
            ),
            answers,
            keys,
        )
        done.set()
        http.shutdown()


def test_a_busy_slow_or_unconstrained_server_is_asked_again(mock):
    model, answers, keys = mock
    answers += [503, None, '{"answer": "up"}', '{"answer": "right"}']
    assert model.complete(ASK).text == "right"
    assert keys == ["Bearer secret"] * 4


@pytest.mark.parametrize(("given", "said"), [([400], "refused"), (["prose"] * 4, "failed 4 times")])
def test_a_refusal_or_endless_prose_is_the_models_error(mock, given, said):
    model, answers, _ = mock
    answers += given
    with pytest.raises(ModelError, match=said):
        model.complete(ASK)
    assert answers == []


def test_cancelling_does_not_wait_for_a_stalled_server(mock):
    model, answers, keys = mock
    answers += [None] * 4
    threading.Thread(target=lambda: (until(lambda: keys), model._stop.set())).start()
    with pytest.raises(Cancelled):
        model.complete(ASK)
    assert len(answers) == 3


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as reserved, pytest.raises(InputError, match="No model server answers"):
        reserved.bind(("127.0.0.1", 0))  # ours, and not listening
        server.Server(ModelSettings(url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"), None)


def test_a_killed_ray_worker_loses_and_doubles_no_episode():
    need_module("ray")
    changes = f"policy.model={need_model('smollm2-135m')}", "policy.threads=1", "policy.examples=0"
    recipe = lake_recipe(
        *changes, "policy.parallel=2", "cluster.address=local", "tasks.max_steps=3"
    )
    with Session("s.duckdb", recipe) as session:
        sampler, killed = session.rigger().sampler, []
        ray, workers = sampler.runner.ray, sampler.runner.workers
        first = ray.get(workers[0].__ray_call__.remote(lambda _: os.getpid()))
        family = psutil.Process().children(recursive=True)
        assert not [p for p in family if "dashboard.py" in " ".join(p.cmdline())]
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]

        def kill_one(episode):
            if not killed and session.summary()["episodes"]:
                killed.append(os.kill(first, signal.SIGKILL))

        sampler.watch = kill_one
        sampler.sample(LAKE, lambda results: 12 - len(results) or "done", "baseline")
        seeds = [row["seed"] for row in session.db.rows("FROM episodes WHERE outcome <> 'error'")]
        assert killed and ray.get(workers[0].__ray_call__.remote(lambda _: os.getpid())) != first
        assert len(seeds) == len(set(seeds)) == session.summary()["episodes"] == 12
