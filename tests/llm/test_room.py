"""Rollouts that do not all fit in the cache wait their turn, and compute nothing twice."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace

import pytest

from envlab import load_recipe
from envlab.bench.rollouts import _distinct, _noted
from envlab.core.cancellation import cancelled_by
from envlab.core.errors import Cancelled
from envlab.llm import memory, room
from envlab.llm.engine import Engine
from envlab.llm.models import Models
from envlab.llm.room import Room, Seat
from envlab.rollout.cores import Cores
from envlab.rollout.job import Job
from envlab.session import runners
from tests import tiny


def play(family, cells, waits=True):
    """Return 12 episodes' actions, the tokens computed over the distinct ones, and the room."""
    changes = [f"policy.model={tiny.gguf(family)}", "policy.examples=0", "policy.threads=1"]
    changes += ["policy.context=800", "policy.temperature=3"]
    changes += ["policy.gpu_layers=0"]  # a GPU's rounding depends on the batch
    recipe = load_recipe("demo", [*changes, "benchmark.name=taxi", "tasks.max_steps=20"])
    layout = replace(memory.plan([recipe.policy]).layouts[recipe.policy], cells=cells)
    engine = Engine(recipe.policy, layout=layout)
    if not waits:
        engine.room.taken = lambda *asked: nullcontext()
    asked = _noted(engine)
    with closing(Models(recipe.policy)) as models, recipe.benchmarks() as benchmarks:
        models.provide(recipe.policy, engine)
        runner = runners.runner(recipe, benchmarks, models)
        runner.cores = Cores(2, spare=0)  # in shifts, where a wait could keep the others back
        stack = recipe.bare(recipe.training_tasks(benchmarks)[0])
        episodes = [own.episode for own in runner.run(stack, list(range(12)), Job())]
    assert not any(episode.error for episode in episodes)
    actions = {episode.seed: [step.sent for step in episode.steps] for episode in episodes}
    return actions, engine.tokens / sum(map(len, _distinct(asked))), engine.room


@pytest.mark.parametrize("family", ["qwen3", "qwen3.6"])
def test_a_small_cache_gives_the_same_episodes_and_computes_little_twice(family):
    roomy, _, large = play(family, 12_000)
    tight, overhead, small = play(family, 1280)
    assert tight == roomy and overhead <= 1.2
    assert 1 < small.most_seated < large.most_seated == 8


def test_without_waiting_such_a_cache_computes_much_twice():
    assert play("qwen3", 1280, waits=False)[1] > 1.5


def ask(cache, seat, tokens):
    with cache.taken(seat, tokens, len(tokens) - 1, reply=1):
        pass


def test_a_shared_prefix_counts_once():
    cache = Room(cells=8000, context=4000)
    for number in range(8):
        ask(cache, Seat(), [*range(3000), 9000 + number])
    assert cache.most_seated == 8


def test_a_wait_ends_when_another_leaves_or_it_is_cancelled():
    def cancellable():
        with cancelled_by(stop):
            ask(cache, Seat(), [3] * 600)

    cache, first, stop = Room(cells=1000, context=1000), Seat(), threading.Event()
    ask(cache, first, [1] * 600)
    with ThreadPoolExecutor() as pool:
        second = pool.submit(ask, cache, Seat(), [2] * 600)
        with pytest.raises(TimeoutError):
            second.result(0.3)
        first.close()
        second.result()
        third = pool.submit(cancellable)
        stop.set()
        with pytest.raises(Cancelled):
            third.result()


def test_a_rollout_inside_another_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(room, "PATIENCE", 0.05)
    cache = Room(cells=1000, context=1000)
    ask(cache, Seat(), [1] * 600)
    ask(cache, Seat(), [2] * 600)
    assert [tokens[0] for tokens in cache.needed()] == [2, 2]
