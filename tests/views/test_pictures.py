"""Maps of tasks, with a Stage's path and the places of losses."""

from pathlib import Path

from envlab import Stack, contract, play
from envlab.harness import scene
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.support import CROSSING, HAND, LAKE, ROOT, do, stage


def under(found, places):
    return "".join(found.picture.rows[row][column] for row, column in places)


def test_a_stage_is_drawn_on_ice_and_a_fall_in_its_hole(benchmarks):
    stack = LAKE.wrap(stage(*CROSSING[:2]))
    found = scene.of_stack(stack, play(stack, do("left", "down")).legs, benchmarks)
    assert (found.staged, found.walked) == ([(0, 0), (0, 4)], [(0, 8)])
    assert (found.losses, under(found, found.losses)) == ([(2, 4)], "○")


def test_an_episode_is_drawn_up_to_a_step_without_what_was_blocked(benchmarks):
    stack = LAKE.wrap(stage(*CROSSING[:3]), contract("block_action", word="left"))
    episode = play(stack, [*do("left"), *CROSSING[3:]])
    assert episode.steps[0].blocked and episode.outcome == "won"
    paths = [scene.of_episode(episode, n, benchmarks) for n in range(5)]
    assert [len(one.walked) for one in paths] == [1, 1, 2, 3, 4]
    assert len(paths[4].staged) == 3 and under(paths[4], paths[4].walked) == "···G"


def test_the_taxi_picks_up_and_drops_off_where_its_map_says_also_in_a_worker():
    stack = Stack(benchmark="taxi", task="train-0")
    with Benchmarks(BenchmarkSettings(name="taxi", runtime="worker")) as pool:
        with pool.lease("taxi") as env:
            env.reset(stack.task)
            solution = env.solution()
        found = scene.of_episode(play(stack, solution), len(solution), pool)
    assert under(found, [found.walked[solution.index(*do("pickup"))], found.walked[-1]]) == "PD"


def test_looking_at_a_session_draws_only_what_has_a_picture_and_runs_no_file(benchmarks):
    assert benchmarks.draws("frozenlake") and not benchmarks.draws("toy24")
    assert scene.of_stack(HAND, [], benchmarks) is None
    source = (ROOT / "docs/examples/guess.py").read_text()
    Path("guess.py").write_text(source + "\nopen('ran', 'w').close()\n")
    with Benchmarks(BenchmarkSettings(name="guess.py")) as pool:
        assert not pool.draws("guess") and not Path("ran").exists()
