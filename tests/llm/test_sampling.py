"""The quick draw from a long row, held to the distribution that every token's weight gives."""

import numpy as np
import pytest

from envlab.llm.sampling import FEW, UNLIKELY, Sampling, TokenMask
from envlab.llm.truncation import Truncation

DRAWS = 2000
TRUNCATIONS = [
    Truncation(),
    Truncation(top_k=5),
    Truncation(top_k=40, top_p=0.8),
    Truncation(top_p=0.6),
    Truncation(top_p=0.9),
    Truncation(top_p=0.05),
    Truncation(top_k=7000),
    Truncation(min_p=0.2),
]


def row(size):
    """Four likely tokens, the first and the last among them, and a tail that weighs a quarter."""
    logits = np.random.default_rng(0).normal(0, 1, size).astype(np.float32)
    logits[likely := [0, size - 1, 3, 200]] = 10.5, 10, 9.5, 9
    return logits, likely


@pytest.mark.parametrize("truncation", TRUNCATIONS, ids=lambda one: str(one.given))
def test_a_draw_follows_the_truncated_softmax(truncation):
    (logits, likely), temperature = row(size := 8000), 1.1
    weights = np.exp((logits - logits.max()) / temperature)
    kept = truncation.kept(weights)
    chances = weights * (1 if kept is None else kept)
    chances /= chances.sum()
    sampling = Sampling(temperature, truncation, np.random.default_rng(1))
    counts = np.bincount([sampling.draw(logits) for _ in range(DRAWS)], minlength=size)
    assert not counts[chances == 0].any()
    tail = weights < UNLIKELY
    parts = [*([token] for token in likely), tail & (logits > -1), tail & (logits <= -1), ~tail]
    for tokens in parts:
        expected = DRAWS * chances[tokens].sum()
        assert abs(counts[tokens].sum() - expected) <= 4 * expected**0.5


@pytest.mark.parametrize("truncation", TRUNCATIONS[:4], ids=lambda one: str(one.given))
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_mask_hides_its_banned_tokens_and_leaves_the_row_as_it_was(share, truncation):
    logits, likely = row(2000)
    allowed, before = np.random.default_rng(2).random(2000) < share, logits.copy()
    allowed[likely[:2]] = False, True
    sampling = Sampling(1, truncation, np.random.default_rng(3))
    with TokenMask(allowed).over(logits) as (shown, tokens):
        drawn = np.array([sampling.draw(shown) for _ in range(300)])
    drawn = drawn if tokens is None else tokens[drawn]
    assert allowed[drawn].all() and likely[1] in drawn
    assert np.array_equal(logits, before)


def test_only_few_allowed_tokens_are_listed():
    assert TokenMask(np.arange(999) % 400 == 1).among == (1, 401, 801)
    assert TokenMask(np.arange(999) <= FEW).among is None
