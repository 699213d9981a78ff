"""Intervals and findings: their coverage, their width, and what errors take out of them."""

import random
from itertools import product

import pytest

from envlab import InputError
from envlab.core.rate import Rate
from envlab.scoring.contrast import Basis, Scores, contrast
from envlab.scoring.intervals import mean_difference, mean_success
from envlab.scoring.results import ArmDifference, Comparison, CurvePoint, difference, figures
from envlab.store.arms import Played
from envlab.views import scores, tables
from envlab.views.plots import plots

OUTCOMES = {True: "won", False: "lost", None: "error"}
TRIALS = 400


def played(tasks):
    """Episodes from each task's outcomes, in which None is an error."""
    same = {"split": "test", "kind": "", "episode": 0}
    return [
        Played(task=f"t{n}", seed=seed, outcome=OUTCOMES[won], length=4 if won else 5, **same)
        for n, outcomes in enumerate(tasks)
        for seed, won in enumerate(outcomes)
    ]


def compared(first, second):
    def session(path, episodes):
        return Scores(
            path=path,
            played={basis: [] for basis in Basis} | {Basis.TRAINING: episodes},
            stressed=[],
        )

    return contrast(session("a.duckdb", first), session("b.duckdb", second), None, {})


def results(differences=(), curves=()):
    empty = {"arms": {}, "training": [], "imitation": [], "weaknesses": []}
    return Comparison(round=2, differences=list(differences), curves=list(curves), **empty)


def sentence(gap):
    named = ArmDifference(arm="harnessed", against="none", splits={}, kinds={}, **dict(gap))
    return tables.sentences(results(differences=[named]))[0]


def wins(rng, rate, seeds):
    return sum(rng.random() < rate for _ in range(seeds))


@pytest.mark.parametrize(("tasks", "seeds"), [(10, 3), (15, 1), (36, 3), (100, 1)])
@pytest.mark.parametrize("mastered", [0, 0.1, 0.5])
def test_a_difference_covers_the_truth_95_times_in_100(tasks, seeds, mastered):
    """Tasks differ widely, and the first policy always wins a share of them."""
    rng = random.Random(0)
    truth = mastered * (1 - 0.7 / 1.7)
    covered = 0
    for _ in range(TRIALS):
        gaps = []
        for _ in range(tasks):
            rate = rng.betavariate(0.7, 1.0)
            better = 1 if rng.random() < mastered else rate
            gaps.append((wins(rng, better, seeds) - wins(rng, rate, seeds)) / seeds)
        found = mean_difference(gaps, widest=1)
        covered += found.low <= truth <= found.high
    assert covered / TRIALS >= 0.93
    if tasks == 100:  # nor is it needlessly wide
        assert covered / TRIALS <= 0.98


@pytest.mark.parametrize(("tasks", "seeds"), [(5, 8), (20, 3), (50, 1)])
@pytest.mark.parametrize("shape", [(0.3, 0.3), (0.2, 1.8), (5, 5)])
def test_a_success_covers_the_truth_95_times_in_100(tasks, seeds, shape):
    rng = random.Random(0)
    covered = 0
    for _ in range(TRIALS):
        rates = [Rate(wins(rng, rng.betavariate(*shape), seeds), seeds) for _ in range(tasks)]
        found = mean_success(rates)
        covered += found.low <= shape[0] / sum(shape) <= found.high
    assert covered / TRIALS >= 0.92


def test_each_interval_has_a_width_holds_its_mean_and_decides_the_finding():
    for ahead, behind, level in product(range(9), range(3), (0, 1, 2, 3, 5, 8, 40)):
        first = played([[True]] * ahead + [[False]] * (behind + level))
        second = played([[False]] * ahead + [[True]] * behind + [[False]] * level)
        if not first:
            continue
        gap = difference(first, second)
        assert -1 <= gap.success_low <= gap.success <= gap.success_high <= 1
        assert gap.success_low < gap.success_high and gap.steps_low < gap.steps_high
        assert (gap.finding == "better") == (gap.success_low > 0)
        assert (difference(second, first).finding == "worse") == (gap.success_low > 0)
        if not behind:  # as in a sign test
            assert (gap.finding == "better") == (ahead >= 6)


def test_eval_and_compare_give_ten_wins_against_ten_losses_one_interval():
    first = played([[True]] * 10)
    second = played([[False]] * 10)
    gap = difference(first, second)
    found = compared(first, second)
    # 10/12 - 2.262 * sqrt((1 - (10/12)**2) / 12)
    assert (found.low, found.high) == (pytest.approx(0.472, abs=0.001), 1)
    assert (gap.success_low, gap.success_high, gap.finding) == (found.low, found.high, "better")
    assert tables.gap_cells(gap)["Points (95%)"] in scores.verdict(found)


def test_one_task_or_one_episode_a_task_has_the_interval_of_a_card():
    for tasks in ([[True, True, False, False, False]], [[True]] * 2 + [[False]] * 3):
        found = figures(played(tasks))
        assert (found.low, found.high) == pytest.approx(Rate(2, 5).interval)


def test_seeds_that_repeat_a_task_do_not_narrow_its_interval():
    assert mean_success([Rate(0, 100), Rate(100, 100)] * 10) == mean_success(
        [Rate(0, 1), Rate(1, 1)] * 10
    )
    assert mean_success([Rate(0, 3)] * 36).high == pytest.approx(Rate(0, 36).interval[1])


def test_a_narrow_interval_is_printed_with_its_width():
    assert str(Rate(0, 1000)) == "0/1000 = 0.0% (0.0–0.4%)"
    assert tables.span(0, -0.03, 0.03, scale=1) == "+0.00 (-0.03 to +0.03)"


def test_a_few_lucky_tasks_are_too_little_evidence():
    lucky = difference(played([[True]] * 5 + [[False]] * 7), played([[False]] * 12))
    assert lucky.success_low < 0 and lucky.finding == "too little evidence"
    assert "they differ on 5 of 12 tasks" in sentence(lucky)


def test_an_error_is_left_out_of_both_sides_of_a_pair():
    first = played([[True, None], [False, False]])
    second = played([[True, False], [None, True]])
    gap = difference(first, second)
    assert (gap.success, gap.pairs, gap.errors) == (-0.5, 2, 2)
    assert (figures(first).episodes, figures(first).errors) == (3, 1)
    assert figures(played([[None]])).success is None


def test_a_finding_names_the_pairs_that_errors_took_out():
    fragile = played([[True]] * 10 + [[None]] * 20)
    steady = played([[False]] * 10 + [[True]] * 20)
    found = compared(fragile, steady)
    assert [(side.wins, side.episodes, side.errors) for side in found.sides] == [
        (10, 10, 20),
        (0, 10, 0),
    ]
    assert "errors took out 20 of 30 pairs" in scores.verdict(found)
    assert "a had 20 errors, and b had 0" in scores.verdict(found)
    assert "errors took out 20 of 30 pairs" in sentence(difference(fragile, steady))
    assert tables.figure_cells(found.sides[0])["Won"] == "10/10, 20 errors"
    with pytest.raises(InputError, match=r"every episode .* 30 in a\.duckdb and 0 in b\.duckdb"):
        compared(played([[None]] * 30), steady)


def test_a_curve_names_the_errors_of_an_earlier_round():
    rounds = {1: [[True], [None], [None]], 2: [[True], [False], [False]]}
    found = results(
        curves=[
            CurvePoint(
                arm="none",
                round=round,
                lora=None,
                rollouts=0,
                updates=0,
                **dict(figures(played(tasks))),
            )
            for round, tasks in rounds.items()
        ]
    )
    assert "2 of none in round 1" in plots(found)[0].note
    assert tables.sentences(found) == ["none, round 1: errors took out 2 held-out episodes."]
