import json
import os
import random
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest

from envlab import Action, InputError, Stack
from envlab.adapters.alfworld.adapter import AlfWorld
from envlab.adapters.frozenlake.adapter import FrozenLake, lakes
from envlab.adapters.toy24.adapter import Toy24, hands, solve
from envlab.core.conformance import conform
from envlab.harness.game import play
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need_data, need_module
from tests.support import CROSSING, HAND, ROOT, STOP, combine, do, envlab, stage

CLIFF = {
    "id": "CliffWalking-v1",
    "actions": ["up", "right", "down", "left"],
    "observation": "Row {{ obs // 12 }}, column {{ obs % 12 }}.",
    "success": "terminated",
}


@pytest.fixture(scope="module")
def alfworld():
    need_module("alfworld")
    with Benchmarks(BenchmarkSettings(name="alfworld", data=str(need_data("alfworld")))) as pool:
        yield pool


def conforms(pool, name, tasks):
    for task in tasks:
        with pool.lease(name, fresh=True) as env:
            result = conform(env, task)
        assert (result.solution_wins, result.idle_wins, result.problems) == (True, False, [])


@pytest.mark.parametrize("name", ["fetch", "frozenlake", "taxi", "toy24"])
def test_built_in_benchmarks_conform(benchmarks, name):
    conforms(benchmarks, name, list(benchmarks.tasks(name))[::23])
    assert {task.held_out for task in benchmarks.tasks(name).values()} == {True, False}


def test_no_held_out_lake_is_a_training_lake():
    assert len(set(lakes(4))) == 200


def test_toy24_has_every_solvable_hand_and_upstreams_rule(benchmarks):
    using_all = [h for h in hands() if len(solve(tuple(map(Fraction, h.split(","))))) == 4]
    assert (len(using_all), len(hands())) == (1362, 1564)  # 1362 is the classic game's known count
    assert "3,3,8,8" in hands() and "1,1,1,1" not in hands()
    conforms(benchmarks, "toy24", ["3,3,8,8", "1,5,5,5"])
    spare = play(Stack(benchmark="toy24", task="1,1,4,6"), [combine(2, 3, "mul"), STOP], benchmarks)
    assert (spare.outcome, spare.steps[0].made.data["numbers"]) == ("won", [1, 1, 24])


def broken(**methods):
    return type("Broken", (Toy24,), methods)()


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (broken(from_state=lambda self, saved: None), "does not restore"),
        (broken(save_state=lambda self: {"hand": self.hand}), "save_state() is not plain"),
        (broken(get_env_state=lambda self: {"step_count": 0, "x": {1}}), "not plain data"),
        (broken(get_env_state=lambda self: {"step_count": 0, "solution": []}), "answer key"),
        (broken(get_env_state=lambda self: {}), "step_count"),
        (broken(solution=lambda self: [STOP]), "known solution loses"),
        (broken(solution_from_here=lambda self: [STOP]), "solution_from_here() returns"),
        (broken(solution=lambda self: [Action("fly")]), "fits no tool"),
        (
            broken(_look=lambda self, note="": Toy24._look(self, str(os.urandom(4)))),
            "Replay differs",
        ),
    ],
)
def test_the_conformance_suite_explains_each_failure(env, said):
    assert any(said in problem for problem in conform(env, HAND.task).problems)


def test_a_deterministic_benchmark_is_stepped_once(monkeypatch):
    acted, act = [], FrozenLake.act
    monkeypatch.setattr(FrozenLake, "act", lambda self, a: acted.append(a) or act(self, a))
    lake = Stack(benchmark="frozenlake", task="train-0")
    with Benchmarks() as pool:
        for stack, actions in [
            (lake, CROSSING),
            (lake.wrap(stage(*CROSSING[:4])), CROSSING[4:]),
        ] * 2:
            assert play(stack, actions, pool).outcome == "won"
        assert len(acted) == len(CROSSING)
        assert (
            "Row 0, column 1" in play(lake, do("right", "right", "left"), pool).steps[-1].made.text
        )


def test_any_gymnasium_environment_joins_by_id():
    with Benchmarks(BenchmarkSettings(name="cliff", adapter="gym", options=CLIFF)) as pool:
        episode = play(
            Stack(benchmark="cliff", task="test-3"), do("up", *["right"] * 11, "down"), pool
        )
        assert (episode.outcome, episode.steps[0].shown.text) == ("won", "Row 2, column 0.")
        with pool.lease("cliff") as env:
            assert conform(env, "train-0").problems == []


def test_a_gymnasium_time_limit_truncates_and_its_drawing_and_options_can_be_used():
    options = {
        "id": "CartPole-v1",
        "actions": ["left", "right"],
        "kwargs": {"max_episode_steps": 2},
        "reset_options": {"low": 0.0, "high": 0.0},
        "observation": "{{ obs[0] }}",
    }
    with Benchmarks(BenchmarkSettings(name="gym", options=options)) as pool:
        episode = play(Stack(benchmark="gym", task="train-0"), do("left", "right", "left"), pool)
    assert (episode.outcome, len(episode.steps)) == ("truncated", 2)
    assert episode.start.shown.text == "0.0" and not episode.steps[-1].terminated
    options = {"id": "FrozenLake-v1", "actions": list("ldru"), "observation": "{{ render }}"}
    with Benchmarks(BenchmarkSettings(name="gym", options=options)) as pool:
        start = play(Stack(benchmark="gym", task="train-0"), [], pool).start
    assert start.shown.text == "[S]FFF\nFHFH\nFFFH\nHFFG"


def test_a_gymnasium_environment_with_text_actions_joins():
    import gymnasium

    class Echo(gymnasium.Env):
        action_space = observation_space = gymnasium.spaces.Text(9)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return "hello", {}

        def step(self, action):
            return "bye", float(action == "hello"), True, False, {}

    gymnasium.register("Echo-v0", Echo)
    with Benchmarks(BenchmarkSettings(name="gym", options={"id": "Echo-v0"})) as pool:
        outcomes = [
            play(Stack(benchmark="gym", task="train-0"), do(t), pool).outcome
            for t in ("hello", "no")
        ]
    assert outcomes == ["won", "lost"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({**CLIFF, "actions": ["up"]}, "has 4 actions"),
        ({**CLIFF, "success": "wonn"}, "wonn"),
        ({"id": "Nowhere-v9"}, "Nowhere"),
        ({"id": "Pendulum-v1"}, "Discrete"),
        ({"idd": "x"}, "no option 'idd'"),
    ],
)
def test_a_bad_gymnasium_recipe_names_the_cause(options, said):
    with (
        Benchmarks(BenchmarkSettings(name="gym", options=options)) as pool,
        pytest.raises(InputError, match=said),
    ):
        pool.tasks("gym")


def test_the_guides_adapter_passes_verify_and_plays():
    shutil.copy(ROOT / "docs/examples/guess.py", ".")
    assert envlab("verify", "guess.py", "--json")["solution_wins"] == 20
    assert "Outcome: won" in envlab("play", "guess.py", "7", stdin="guess 7\n")


@pytest.mark.parametrize(
    ("fault", "said"),
    [("time.sleep(99)", "deadline of 3 s"), ("os._exit(1)", "died"), ("1 / 0", "ZeroDivision")],
)
def test_a_failing_worker_is_an_error_and_the_next_episode_starts_clean(fault, said):
    Path("odd.py").write_text(f"""
import os, time
from envlab.adapters.toy24 import adapter

class Odd(adapter.Toy24):
    runtime, deadline = "worker", 3
    def act(self, action):
        print("noise on standard output")
        if action.name == "reset":
            {fault}
        return super().act(action)
""")
    stack = Stack(benchmark="odd", task=HAND.task)
    with Benchmarks(BenchmarkSettings(name="odd", adapter="odd.py")) as pool:
        failed = play(stack, [Action("reset")], pool)
        assert (failed.outcome, failed.error_source) == (
            "error",
            "benchmark",
        ) and said in failed.error
        assert play(stack, [STOP], pool).outcome == "lost"


def test_core_needs_only_the_standard_library():
    code = "import sys; sys.path.insert(0, sys.argv[1]); import envlab.core.serve"
    subprocess.run([sys.executable, "-S", "-c", code, ROOT], check=True)


def test_alfworld_conforms_on_every_kind_of_game(alfworld):
    tasks = alfworld.tasks("alfworld").values()
    assert [len(tasks), sum(task.held_out for task in tasks)] == [120, 72]
    conforms(alfworld, "alfworld", {task.kind: task.id for task in tasks}.values())


def test_alfworlds_solver_wins_from_wherever_a_random_walk_ends(alfworld):
    training = [task for task in alfworld.tasks("alfworld").values() if not task.held_out]
    rng = random.Random(0)
    for task in {task.kind: task.id for task in training}.values():
        with alfworld.lease("alfworld", fresh=True) as env:
            env.reset(task)
            for _ in range(15):
                handling = [a for a in env.admissible() if str(a).startswith(("take", "open"))]
                env.step(rng.choice(handling or env.admissible()))
            assert not any(env.step(action).refused for action in env.solution_from_here())
            assert env.evaluate().success, task


def test_alfworld_plays_the_old_dialect():
    need_module("alfworld")
    result = envlab("verify", "alfworld", "--data", need_data("alfworld") / "legacy", "--json")
    assert (result["solution_wins"], result["idle_wins"]) == (6, 0)


def test_after_an_alfworld_stage_the_agent_sees_its_task_and_what_was_done(alfworld):
    bare = Stack(benchmark="alfworld", task=next(iter(alfworld.tasks("alfworld"))))
    with alfworld.lease("alfworld", fresh=True) as env:
        env.reset(bare.task)
        solution = env.solution()
        for action in solution[:-1]:
            env.step(action)
        assert len(env.get_env_state()["inventory"]) == 1
    episode = play(bare.wrap(stage(*solution[:-1])), [*do("dance"), solution[-1]], alfworld)
    assert "Your task is to" in episode.start.shown.text
    assert f"> {solution[0]}\n" in episode.start.shown.text
    assert (episode.steps[0].refused, episode.outcome) == (True, "won")


def test_the_memoised_alfworld_engine_says_what_the_plain_one_does():
    need_module("alfworld")
    games = sorted(need_data("alfworld").glob("json_2.1.1/valid_train/*/*/game.tw-pddl"))[9::20]
    code = """
import json, random, sys
from envlab.adapters.alfworld import engine
make, games, said, rng = getattr(engine, sys.argv[1]), sys.argv[2:], [], random.Random(0)
env = make()
for game in games:
    env.load(game)
    state = env.reset()
    for command in json.load(open(game))["walkthrough"][:-1] + [None] * 8:
        state, _, _ = env.step(command or rng.choice(state["admissible_commands"]))
        said.append([state.feedback, state["admissible_commands"], state["won"]])
print(json.dumps(said))
"""
    fast, plain = (
        json.loads(subprocess.check_output([sys.executable, "-c", code, how, *games]))
        for how in ("fast", "plain")
    )
    assert fast == plain and len(fast) > 20


def test_alfworld_leaves_out_the_games_that_its_own_loader_skips(tmp_path):
    games = {
        "pick_and_place_simple-Mug": True,
        "pick_and_place_simple-Pen": False,
        "pick_and_place_simple-AppleSliced": True,
        "pick_and_place_with_movable_recep-Pen": True,
    }
    for name, solvable in games.items():
        (folder := tmp_path / "json_2.1.1/train" / name / "trial").mkdir(parents=True)
        (folder / "game.tw-pddl").write_text(json.dumps({"solvable": solvable}))
    assert [t.id for t in AlfWorld(tmp_path).tasks()] == ["train/pick_and_place_simple-Mug/trial"]


def test_alfworld_pull_unpacks_the_games(monkeypatch):
    from envlab.adapters.alfworld import adapter

    Path("src/json_2.1.1/train/pick-Mug/trial").mkdir(parents=True)
    Path("src/json_2.1.1/train/pick-Mug/trial/game.tw-pddl").write_text("{}")
    monkeypatch.setattr(
        adapter, "GAMES_URL", Path(shutil.make_archive("games", "zip", "src")).resolve().as_uri()
    )
    adapter.AlfWorld.pull(Path("data"), lambda *progress: None)
    monkeypatch.setenv("ALFWORLD_DATA", "data")
    assert [task.id for task in adapter.AlfWorld().tasks()] == ["train/pick-Mug/trial"]


def guess_with(old, new):
    source = (ROOT / "docs/examples/guess.py").read_text()
    assert old in source
    Path("guess.py").write_text(source.replace(old, new))


def test_an_adapter_that_shares_its_saved_state_cannot_spoil_the_cache():
    guess_with('list(saved["guesses"])', 'saved["guesses"]')
    with Benchmarks(BenchmarkSettings(name="guess.py")) as pool:
        tries = [[Action("guess", {"number": n})] for n in (1, 7, 2)]
        outcomes = [play(Stack(benchmark="guess", task="7"), t, pool).outcome for t in tries]
    assert outcomes == ["truncated", "won", "truncated"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('Observation("I have a number.")', '"I have a number."', "must be Observation, not str"),
        ("success=won", "success=str(won)", "success must be bool, not str"),
    ],
)
def test_verify_explains_a_wrong_return_value(old, new, said):
    guess_with(old, new)
    assert said in envlab("verify", "guess.py", "--limit", 1, code=1)
