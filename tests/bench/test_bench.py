"""That each bench runs and counts rightly. Their speeds are figures, not tests."""

import itertools
import random
import shutil
import socket
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import llama_cpp
import numpy as np
import pytest

from envlab import EnvlabError, load_recipe
from envlab.bench import _overhead, _tools, decoding, rollouts, size, training, ui, verdicts
from envlab.bench._native_server import NativeServer
from envlab.bench._plain import Plain
from envlab.core.rate import Rate
from envlab.llm.engine import Engine
from envlab.llm.model import Request
from envlab.llm.reply import Choice, Trace
from envlab.llm.truncation import Truncation
from envlab.rollout.policy import PolicySettings
from envlab.store import Verdict
from tests.needs import need, need_data, need_model, need_module


@pytest.fixture
def tools():
    need(server := shutil.which("llama-server"), "llama-server is not on PATH")
    return Path(server).parent


def test_distinct_tokens_are_those_of_the_prefix_tree():
    added = rollouts._distinct({(1, 2), (1, 2, 3), (1, 4, 5), (6,)})
    assert [list(positions) for positions in added] == [[0, 1], [2], [1, 2], [0]]


def test_rollouts_compute_no_token_twice(tools, monkeypatch):
    need_module("alfworld")
    monkeypatch.setattr(_overhead, "EPISODES", 10)
    monkeypatch.setattr(rollouts, "THINK", 4)
    monkeypatch.setattr(_tools, "TRIED", "-p 8 -r 1")
    small = {"games": 1, "rollouts": 2, "steps": 2, "thinking_steps": 1, "servers": ["-fa on"]}
    model = need_model("smollm2-135m")
    figures = rollouts.run(need_data("alfworld"), print, model=model, tools=str(tools), **small)
    for suffix in ("", "_thinking"):
        assert figures[f"token_overhead{suffix}"] == pytest.approx(1, abs=0.01)
        for ratio, other in (("speedup", "plain"), ("speedup_server", "server")):
            speeds = figures[f"steps_per_s{suffix}"], figures[f"{other}_steps_per_s{suffix}"]
            assert figures[ratio + suffix] == pytest.approx(speeds[0] / speeds[1])
    assert figures["of_limit"] > 0 < figures["of_limit_at_depth"] and figures["depth"] > 100
    assert figures["lab_ms_per_step"] > 0


def test_the_baselines_choose_as_the_engine_does(tools):
    """Otherwise the speedup would compare two different jobs."""
    settings = PolicySettings(model=need_model("smollm2-135m"), context=256)
    asked = [
        Request(f"Q: What colour is {thing}?\nA: It is", ("green", "white"), temperature=0)
        for thing in ("grass", "snow")
    ]
    server = partial(NativeServer, tools=_tools.Tools.given(tools), slots=2, flags="")
    for kind in (Plain, server, Engine):
        with closing(kind(settings)) as model:
            assert [model.complete(request).text for request in asked] == ["green", "white"]


def test_a_server_that_does_not_start_is_named(tools):
    settings = PolicySettings(model=need_model("smollm2-135m"), context=256)
    with pytest.raises(EnvlabError, match="did not start with the options --no-such"):
        NativeServer(settings, _tools.Tools.given(tools), 1, "--no-such")


def test_the_decoding_bench_leaves_out_the_time_of_llama_cpp(monkeypatch):
    def slow(context, batch):
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass
        return real(context, batch)

    real = llama_cpp.llama_decode
    monkeypatch.setattr(llama_cpp, "llama_decode", slow)
    monkeypatch.setattr(decoding, "REPLY_TOKENS", 8)
    monkeypatch.setattr(decoding, "TRUNCATIONS", {"": Truncation()})
    figures = decoding.run(None, print, sequences=1, vocabulary=1000)
    forms = figures["text_ms_per_token"], figures["json_ms_per_token"]
    assert 0 < figures["python_ms_per_token"] == max(forms) < 20


def test_the_plain_training_loop_shares_a_sequence_where_the_policy_went_as_labelled():
    def trace(*tokens):
        return Trace(list(tokens), [Choice(len(tokens) - 1, tokens[-1], b"")])

    traces = [trace(1, 2), trace(1, 2, 3, 9), trace(1, 2, 3, 4, 5, 6)]
    assert training._sequences(traces) == [
        ([1, 2, 3, 4, 5, 6], [-100, 2, -100, -100, -100, 6]),
        ([1, 2, 3, 9], [-100, -100, -100, 9]),
    ]


def test_the_training_bench_times_both_loops_on_a_teachers_episodes():
    need_module("peft")
    need_model("smollm2-135m")
    figures = training.run(None, print, tasks=2, recipe="demo-teach")
    assert figures["labelled_steps"] >= 6  # no task is won in fewer than three steps
    ratio = figures["steps_per_s"] / figures["plain_steps_per_s"]
    assert figures["speedup"] == pytest.approx(ratio)


def test_the_size_bench_exports_a_session_of_the_size_asked_for(monkeypatch):
    monkeypatch.setattr(size, "FORMATS", ("parquet", "html"))
    figures = size.run(None, print, gb=0.02)
    assert figures["session_gb"] >= 0.02 and figures["parquet_mb"] > 50 < figures["html_mb"]
    with pytest.raises(EnvlabError, match="failed"):
        size._export(Path("missing.duckdb"), "jsonl")


def test_the_verdicts_bench_agrees_with_simulated_rollouts():
    figures, rng = verdicts.run(None, print), random.Random(0)
    rule = load_recipe("demo", ["rigger={}"]).parts().objective.rule(Rate(0, 0))

    def judged(rate):
        wins = 0
        for n in itertools.count(1):
            wins += rng.random() < rate
            if verdict := rule.judge(wins, n):
                return verdict is Verdict.ACCEPT, n

    accepted, rollouts = np.mean([judged(0.5) for _ in range(4000)], axis=0)
    assert figures["true_accept"] == pytest.approx(accepted, abs=0.02)
    assert figures["rollouts_in_band"] == pytest.approx(rollouts, abs=0.3)
    assert figures["false_accept"] <= 0.02
    assert figures["five_rollouts_true_accept"] == 20 / 32


def test_the_ui_bench_drives_the_lab_in_a_terminal(monkeypatch):
    def press(screen, key, quiet):
        milliseconds = real(screen, key, quiet)
        pressed.append(key)
        return milliseconds

    real, pressed = ui._press, []
    monkeypatch.setattr(ui, "TOUR", [*"31"])
    monkeypatch.setattr(ui, "_press", press)
    figures = ui.run(None, print, steps=2000, model=need_model("smollm2-135m"))
    assert pressed == [*"31"] * 8  # twice idle and twice busy, on two sessions
    assert all(value > 0 for value in figures.values()) and len(figures) == 10
    assert figures["rss_mb"] > 50  # the lab and its owner, not an empty shell


def test_a_key_that_the_lab_ignores_is_no_figure(monkeypatch):
    monkeypatch.setattr(ui, "ANSWER", 0.05)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"drawn")
        assert ui._press(ours.fileno(), "j", 0.01) > 0
        with pytest.raises(EnvlabError, match="did not answer"):
            ui._press(ours.fileno(), "j", 0.01)


def test_a_key_is_timed_to_the_last_byte_of_its_answer():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"first")
        threading.Timer(0.3, theirs.send, [b"last"]).start()
        assert ui._press(ours.fileno(), "j", 1) > 200
        assert not ui._read(ours.fileno(), 0)
