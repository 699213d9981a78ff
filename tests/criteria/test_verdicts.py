import random
from collections import namedtuple
from types import SimpleNamespace

import pytest

from envlab import InputError
from envlab.bench import verdicts
from envlab.core.rate import Rate
from envlab.loop.search import earlier, next_variant
from envlab.recipe.recipe import Recipe
from envlab.store import Verdict

Result = namedtuple("Result", "outcome length")


def criterion(**settings):
    return Recipe(benchmark={"name": "taxi"}, rigger=settings).parts().objective


def verdict(objective, rate, rng, length=3, baseline=(0, 4)):
    results = []
    while isinstance(answer := objective.verdict(results, Rate(*baseline)), int):
        results += [Result("won" if rng.random() < rate else "lost", length) for _ in range(answer)]
    return answer, len(results)


def test_the_rule_meets_its_targets():
    figures = verdicts.run(None, print)
    assert figures["false_accept"] <= 0.02
    assert figures["true_accept"] >= 0.65
    assert figures["rollouts_hopeless"] <= 6


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_batched_rollouts_agree_with_the_exact_odds_and_waste_none(rate):
    objective, rng = criterion(), random.Random(0)
    runs = [verdict(objective, rate, rng) for _ in range(3000)]
    accepted, spent = objective.rule(Rate(0, 0)).odds(rate)
    assert sum(v == "accept" for v, _ in runs) / 3000 == pytest.approx(accepted, abs=0.02)
    assert sum(n for _, n in runs) / 3000 == pytest.approx(spent, abs=0.25)


@pytest.mark.parametrize(
    ("settings", "rate", "length", "baseline", "expected"),
    [
        ({}, 0, 3, (0, 4), "too_hard"),
        ({}, 1, 3, (0, 4), "too_easy"),
        ({"objective": "easier"}, 0.55, 3, (0, 8), "accept"),
        ({"objective": "easier"}, 1, 3, (0, 8), "too_easy"),
        ({"objective": "harder"}, 0.45, 3, (8, 8), "accept"),
        ({"objective": "harder"}, 0, 3, (8, 8), "too_hard"),
        ({"objective": "steps", "steps": (4, 6)}, 1, 5, (0, 4), "accept"),
        ({"objective": "steps", "steps": (4, 6)}, 1, 2, (0, 4), "too_easy"),
        ({"objective": "steps", "steps": (4, 6)}, 1, 9, (0, 4), "too_hard"),
    ],
)
def test_objectives(settings, rate, length, baseline, expected):
    objective, rng = criterion(**settings), random.Random(0)
    found = [verdict(objective, rate, rng, length, baseline)[0] for _ in range(50)]
    assert found.count(expected) > 30


@pytest.mark.parametrize(
    ("settings", "temperature", "said"),
    [
        ({}, 0, "temperature 0"),
        ({"band": (0, 1)}, 1, "Narrow"),
        ({"max_rollouts": 4}, 1, "hardly ever"),
        ({"objective": "steps", "steps": (20, 30)}, 1, "the limit is 10"),
    ],
)
def test_an_objective_that_cannot_be_met_is_refused(settings, temperature, said):
    with pytest.raises(InputError, match=said):
        criterion(**settings).require(temperature, 10)


@pytest.mark.parametrize("first", range(12))
def test_search_finds_any_variant_without_trying_one_twice(first):
    for target in range(12):
        tried = {}
        while (variant := next_variant(12, first, tried)) is not None:
            assert variant not in tried
            tried[variant] = Verdict(
                "accept" if variant == target else "too_easy" if variant < target else "too_hard"
            )
        assert tried[target] == "accept" and len(tried) <= 7


def test_a_rate_leaves_errors_out_and_shows_its_interval():
    assert (
        str(Rate.of(["won", "lost", "truncated", "won", "lost", "error"])) == "2/5 = 40% (12–77%)"
    )


def test_search_goes_round_a_variant_that_a_person_rejected():
    verdicts = {"a": Verdict.TOO_EASY, "b": Verdict.ACCEPT}
    known = earlier("abcd", {key: SimpleNamespace(verdict=v) for key, v in verdicts.items()})
    assert next_variant(4, 0, known) == 2
    assert next_variant(4, 0, {**known, 2: Verdict.TOO_HARD}) is None


@pytest.mark.parametrize("wins", range(9))
@pytest.mark.parametrize("kind", ["easier", "harder"])
def test_a_task_is_skipped_or_else_what_plainly_meets_the_objective_is_accepted(kind, wins):
    objective = criterion(objective=kind)
    baseline = [Result("won" if n < wins else "lost", 3) for n in range(8)]
    room = 8 - wins if kind == "easier" else wins
    task = SimpleNamespace(base=None, sample=lambda stack, judge: (judge(baseline), baseline))
    assert bool(objective.observe(task).closed) == (room <= 2)
    if room > 2:
        sign, now = (1 if kind == "easier" else -1), wins / 8
        rates = now, 0.5 + sign / 2, now + sign * 0.55 * room / 8, 0.5 + sign * 0.4
        unchanged, trivial, *moved = (objective.rule(Rate(wins, 8)).odds(r)[0] for r in rates)
        assert max(moved) > 0.4 and unchanged < 0.02 and trivial == 0
