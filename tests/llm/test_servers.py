"""What servers, llama.cpp and Ray expect of us. Everything stays on loopback."""

import json
import os
import select
import signal
import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from envlab import InputError, Session
from envlab.core.errors import Cancelled, ModelError
from envlab.llm import devices, server
from envlab.llm.model import ModelSettings, Request
from envlab.rollout.job import Job
from envlab.store import Purpose
from tests.needs import need_model, need_module
from tests.support import LAKE, lake_recipe, until

ASK = Request([{"role": "user", "content": "Which way?"}], ("left", "right"))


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
        settings = ModelSettings(url=url, timeout=1, api_key_env="MOCK_KEY")
        with closing(server.Server(settings)) as model:
            yield model, answers, keys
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
    request = replace(ASK, cancelled=threading.Event())
    threading.Thread(target=lambda: (until(lambda: keys), request.cancelled.set())).start()
    with pytest.raises(Cancelled):
        model.complete(request)
    assert len(answers) == 3


@contextmanager
def listing(card, *choices, status=200):
    """A server that lists one model and gives `choices` in order, and the bodies that it got."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status), self.end_headers()
            self.wfile.write(json.dumps({"data": [{"id": "qwen", **card}]}).encode())

        def do_POST(self):
            if self.path == "/tokenize":
                self.rfile.read(int(self.headers["Content-Length"]))
                return self.send_error(404)
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200), self.end_headers()
            self.wfile.write(json.dumps({"choices": [choices[len(bodies) - 1]]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        settings = ModelSettings(model="qwen", url=f"http://127.0.0.1:{http.server_port}/v1")
        try:
            with closing(server.Server(settings)) as model:
                yield model, bodies
        finally:
            http.shutdown()


def choice(content, reason="stop"):
    return {"message": {"content": content}, "finish_reason": reason}


@pytest.mark.parametrize(
    ("owner", "switch"),
    [
        ("llamacpp", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("vllm", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("library", {"reasoning_effort": "none"}),
        ("someone", {}),
    ],
)
def test_each_server_is_told_not_to_think_in_its_own_way(owner, switch):
    with listing({"owned_by": owner}, choice('{"answer": "left"}')) as (model, bodies):
        model.complete(ASK)
    usual = {"model", "messages", "temperature", "max_tokens", "seed", "response_format"}
    assert {key: value for key, value in bodies[0].items() if key not in usual} == switch


def test_a_thought_is_never_taken_for_free_text(monkeypatch):
    monkeypatch.setattr(server, "PAUSES", (0,))
    thought = choice("<think>Perhaps ```draft```</think>```final```")
    with listing({"owned_by": "vllm"}, choice("", "length"), thought) as (model, bodies):
        assert model.complete(Request("", opening="```", stop="```", think=8)).text == "```final"
    assert bodies[0]["chat_template_kwargs"] == {"enable_thinking": True}


def test_no_request_passes_the_window_that_vllm_states(monkeypatch):
    monkeypatch.setattr(server, "PAUSES", (0,))
    cut, whole = choice('{"ans', "length"), choice('{"answer": "left"}')
    with listing({"max_model_len": 1000}, cut, whole) as (model, bodies):
        model.complete(replace(ASK, max_tokens=600))
    assert model.context == 1000
    assert [body["max_tokens"] for body in bodies] == [600, 1000 - model.count("Which way?")]


def test_a_refused_key_is_named():
    with pytest.raises(InputError, match="api_key_env"), listing({}, status=401):
        pass


def test_an_integrated_gpu_counts_only_where_there_is_no_other(monkeypatch):
    found = [devices.Device("CPU", 0, 64), devices.Device("integrated", 2, 32)]
    monkeypatch.setattr(devices, "devices", lambda: found)
    assert devices.free_memory() == 32
    found.append(devices.Device("discrete", 1, 8))
    assert devices.free_memory() == 8


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as reserved, pytest.raises(InputError, match="No model server answers"):
        reserved.bind(("127.0.0.1", 0))  # ours, and not listening
        server.Server(ModelSettings(url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"))


@pytest.fixture
def proxy(monkeypatch):
    """A socket of our own, at which every HTTP request for another host would arrive."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{listening.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.1,localhost")
        yield listening


def test_ray_stays_offline_and_a_killed_worker_loses_and_doubles_no_episode(proxy):
    need_module("ray")
    changes = f"policy.model={need_model('smollm2-135m')}", "policy.threads=1", "policy.examples=0"
    recipe = lake_recipe(
        *changes, "policy.parallel=2", "cluster.address=local", "tasks.max_steps=3"
    )
    with Session("s.duckdb", recipe) as session:
        sampler, killed = session.sampler(Job()), []
        ray, workers = sampler.runner.ray, sampler.runner.workers
        first = ray.get(workers[0].__ray_call__.remote(lambda _: os.getpid()))
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]

        def kill_one(episode):
            if not killed and session.summary()["episodes"]:
                killed.append(os.kill(first, signal.SIGKILL))

        sampler.job.watch = kill_one
        sampler.at_least(LAKE, 12, Purpose.BASELINE)
        seeds = [row["seed"] for row in session.db.rows("FROM episodes WHERE outcome <> 'error'")]
        assert killed and ray.get(workers[0].__ray_call__.remote(lambda _: os.getpid())) != first
        assert len(seeds) == len(set(seeds)) == session.summary()["episodes"] == 12
    assert not select.select([proxy], [], [], 0)[0]
