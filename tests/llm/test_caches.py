"""The cache of each kind of attention, on tiny models: the right logits, and little work twice."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import numpy as np
import pytest

from envlab import Action, Parameter, Tool, Turn
from envlab.bench.rollouts import _distinct, _noted
from envlab.llm import native
from envlab.llm.models import Models
from envlab.llm.prefixes import Prefixes, Wanted
from envlab.llm.room import Seat
from envlab.rollout.policy import ModelPolicy, PolicySettings
from envlab.rollout.turn import Earlier, EpisodeScope
from tests import tiny

TOLERANCE = 0.05  # of a logit. Those of two prompts differ by more than 1


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def file(request):
    return tiny.gguf(request.param)


@pytest.fixture
def weights(file):
    with closing(native.Weights(file, 0)) as loaded:
        yield loaded


def afresh(context, tokens):
    context.cut(0)
    for start in range(0, len(tokens), context.width):
        [row] = context.decode([native.Run(0, start, tokens[start : start + context.width], True)])
    return row


def answered(prefixes, wanted):
    while wanted:
        rows = list(zip(wanted, prefixes.advance(wanted), strict=True))
        yield from ((one.tokens, row) for one, row in rows if row is not None)
        wanted = [one for one, row in rows if row is None]


def worst_error(weights, separate=False):
    """Fork, rewind and extend at random, far past the window, in a cache that must evict."""
    rng, errors, cells = random.Random(0), [], 8 * 512 if separate else 512
    known = [[rng.randrange(100, 2000) for _ in range(150)]]
    with (
        closing(native.Context(weights, cells, 8, 1, separate=separate)) as tried,
        closing(native.Context(weights, 512, 1, 1)) as plain,
    ):
        prefixes = Prefixes(tried, 512)
        for _ in range(25):
            wanted = []
            for start in rng.choices(known[-6:], k=rng.randint(1, 3)):
                kept = start[: min(300, rng.choice([len(start), rng.randint(1, len(start))]))]
                tokens = kept + rng.choices(range(100, 2000), k=rng.choice([0, 1, 5, 90]))
                wanted.append(Wanted(tokens, rng.choice([0, len(tokens) - 1, len(tokens) // 2])))
            known += [one.tokens for one in wanted]
            for tokens, row in answered(prefixes, wanted):
                errors.append(np.abs(row - afresh(plain, tokens)).max())
    assert 2 * 512 < prefixes.computed < sum(map(len, known[1:]))  # it evicted, and it shared
    return max(errors)


def test_logits_after_forks_rewinds_and_evictions_are_those_of_a_fresh_context(weights):
    assert worst_error(weights) < TOLERANCE


@pytest.mark.parametrize("types", [("f16", "f16"), ("bf16", "f16"), ("bf16", "bf16")])
def test_separate_caches_give_the_logits_of_a_fresh_context(types, monkeypatch):
    monkeypatch.setattr(native, "separate_cache_types", lambda: types)
    with closing(native.Weights(tiny.gguf("qwen3"), 0)) as weights:
        assert worst_error(weights, separate=True) < TOLERANCE


@pytest.mark.parametrize("family", ["gemma", "gpt-oss"])
def test_cells_that_left_the_window_are_not_trusted(family, monkeypatch):
    def error():
        """The second prompt takes the first one's old cells, which the third would need."""
        first, second = ([*range(start, start + 200)] for start in (1000, 2000))
        with (
            closing(native.Context(weights, 512, 8, 1)) as shared,
            closing(native.Context(weights, 512, 1, 1)) as plain,
        ):
            prefixes = Prefixes(shared, 512)
            list(answered(prefixes, [Wanted([5] * 10)]))
            list(answered(prefixes, [Wanted(first)]))
            prefixes._cut(0, 0)  # llama.cpp now looks for cells from the start of the cache
            for tokens in (second, third := [*first[:100], 7]):
                [(_, row)] = answered(prefixes, [Wanted(tokens)])
            return np.abs(row - afresh(plain, third)).max()

    with closing(native.Weights(tiny.gguf(family), 0)) as weights:
        assert weights.window == tiny.WINDOW and error() < TOLERANCE
        monkeypatch.setattr(native.Context, "can_resume", lambda *asked: True)
        assert error() > 10 * TOLERANCE


@pytest.mark.parametrize(
    ("style", "think"), [("transcript", 0), ("chat", 0), ("chat", 6), ("tools", 6)]
)
def test_episodes_compute_little_more_than_their_distinct_tokens(file, style, think):
    """Two tasks, with more rollouts each than are played at once."""
    settings = PolicySettings(model=str(file), style=style, think=think, threads=1, temperature=2)
    tools = [Tool("do", "Act.", (Parameter("text"),))]

    def play(task, seed):
        history, earlier, scope = [], [], EpisodeScope(Seat())
        first = f"Task {task}. " + " ".join(f"You see shelf {task * 9 + n}." for n in range(20))
        for step in range(6):
            menu = [Action("do", {"text": f"{verb} {step}"}) for verb in ("go", "open", "take")]
            turn = Turn(
                *("b", "t", "Find the key. " * 20, first, [*history], tools, menu),
                seed=100 * seed + step,
                earlier=tuple(earlier),
                scope=scope,
            )
            action, reply = policy.act(turn, Event())
            history.append((action, f"After {action} you see nothing new in this room. " * 3))
            earlier.append(Earlier(menu, reply.thought))
        scope.close()

    with closing(Models(settings)) as models:
        policy, engine = ModelPolicy(settings, models, lambda *task: ()), models.get(settings)
        asked = _noted(engine)
        for task in range(2):
            with ThreadPoolExecutor(engine.parallel) as pool:
                list(pool.map(play, [task] * 12, range(12)))
        # A recurrent state cannot be wound back, so a late rollout repeats the turns of one that
        # has ended. How many depends on when each thread starts.
        most = 1.4 if engine.native.recurrent else 1.2
        assert engine.tokens <= most * sum(map(len, _distinct(asked)))
