"""Figures as the tables word them."""

from envlab.core.rate import Rate
from envlab.scoring.results import rate_figures
from envlab.store.iterations import RoundProgress
from envlab.views import formatting, tables


def test_wins_equal_their_rate_only_where_they_do():
    even = rate_figures([Rate(1, 2), Rate(2, 2)], errors=0)
    uneven = rate_figures([Rate(1, 1), Rate(0, 2)], errors=0)
    assert tables.won_of(even).startswith("3/4 = 75% (")
    assert "by task" not in tables.success(even)
    assert tables.won_of(uneven).startswith("1/3, or 50% (")
    assert tables.success(uneven).endswith(") by task")


def test_the_riggers_progress_is_of_one_round():
    said = formatting.rigged(RoundProgress(round=3, total=96, ready=90), seconds_a_task=2)
    assert said == "Round 3: 6 of 96 rigged (90 left, about 3 min)"
