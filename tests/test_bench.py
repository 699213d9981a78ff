"""That each bench runs and counts rightly. Their speeds are figures, not tests."""

import pytest

from envlab.bench import _overhead, rollouts, ui
from tests.needs import need_data, need_model, need_module


def test_distinct_tokens_are_those_of_the_prefix_tree():
    assert sum(rollouts._distinct({(1, 2), (1, 2, 3), (1, 4, 5), (6,)})) == 6


def test_rollouts_compute_no_token_twice(monkeypatch):
    need_module("alfworld")
    monkeypatch.setattr(_overhead, "EPISODES", 10)
    monkeypatch.setattr(rollouts, "THINK", 4)
    small = {"games": 1, "rollouts": 2, "steps": 2, "thinking_steps": 1}
    figures = rollouts.run(need_data("alfworld"), print, model=need_model("smollm2-135m"), **small)
    assert figures["token_overhead"] == pytest.approx(1, abs=0.01)
    assert {"speedup", "speedup_thinking", "lab_ms_per_step"} <= set(figures)


def test_the_ui_bench_drives_the_lab_in_a_terminal(monkeypatch):
    monkeypatch.setattr(ui, "TOUR", [*"j3"])
    figures = ui.run(None, print, steps=2000, model=need_model("smollm2-135m"))
    assert {"open_s", "key_p95_ms", "key_p95_busy_ms", "rss_mb", "rss_mb_growth"} <= set(figures)
