"""Scoring a policy, comparing two sessions, and a Python function as the policy."""

import shutil
from pathlib import Path

import pytest

import envlab as api
from envlab import InputError, Session, read_session
from envlab.core import remaining
from envlab.rollout.job import Job
from tests.learning import evolve, learning_session, pupil
from tests.support import ROOT, do, envlab, lake_recipe, lake_session, query, skater

POLICIES = """
from envlab import Action

def stuck(turn):
    return Action("do", {"text": "up"})

def careful(turn):
    safe = turn.observation.replace("goal", "ice")
    ways = [way for way in ("down", "right") if f"{way}: ice" in safe]
    return Action("do", {"text": [*ways, "up"][0]})
"""
SIDES = """
from envlab import Task
from envlab.adapters.frozenlake.adapter import FrozenLake

class Sides(FrozenLake):
    def tasks(self):
        return [Task(f"train-{n}", "train", False, ("even", "odd")[n % 2]) for n in range(8)]
"""
DEMO = "demo", "--set=designer.kind=backplay", "--set=tasks.limit=12", "--set=tasks.seeds=2"


def stuck(turn):
    return do("up")[0]


def count(path, where="true"):
    return query(path, f"SELECT count(*) AS n FROM episodes WHERE {where}")[0]["n"]


def test_a_score_is_the_record_and_ranks_the_weaknesses_of_the_losses():
    found = api.score("s.duckdb", lake_recipe("tasks.limit=8", "tasks.seeds=4"), policy=skater)
    episodes = read_session("s.duckdb").set_index("id")
    won = episodes.outcome == "won"
    assert (
        (found["episodes"], found["tasks"]) == (32, 8) == (len(episodes), episodes.task.nunique())
    )
    assert 0 < found["success"] == pytest.approx(won.mean())
    assert found["low"] < found["success"] < found["high"]
    assert found["steps"] == pytest.approx(episodes.length.mean())
    counts = {one["name"]: one["count"] for one in found["weaknesses"]}
    assert list(counts.values()) == sorted(counts.values(), reverse=True)
    assert counts["stops_early"] == (episodes.outcome == "lost").sum()
    assert counts["out_of_steps"] == (episodes.outcome == "truncated").sum()
    assert not any(won[n] for one in found["weaknesses"] for n, _ in one["cites"])
    assert query("s.duckdb", "FROM candidates") == []


def test_a_score_gives_each_kind_of_task():
    Path("sides.py").write_text(SIDES)
    recipe = lake_recipe("benchmark.name=sides.py", "tasks.limit=8", "policy.examples=0")
    found = api.score("s.duckdb", recipe, policy=skater)
    played = read_session("s.duckdb", "FROM measurements")
    wins = (played.outcome == "won").groupby(played.task.str[-1].astype(int) % 2).sum()
    assert {kind: one["wins"] for kind, one in found["kinds"].items()} == {
        "even": wins[0],
        "odd": wins[1],
    }
    assert wins[0] != wins[1] and api.export("s.duckdb", "r.html") == 1
    assert "By task type" in Path("r.html").read_text()


def test_rigging_starts_from_the_scored_episodes_and_more_seeds_repeat_nothing():
    api.score("lake.duckdb", lake_recipe(), policy=skater)
    with lake_session() as session, lake_session(path="fresh.duckdb") as fresh:
        assert session.run()["episodes"] == fresh.run()["episodes"]
    before = count("lake.duckdb")
    assert api.score("lake.duckdb", lake_recipe("tasks.seeds=4"), policy=skater)["episodes"] == 12
    assert count("lake.duckdb") == before  # the baselines have four episodes each at least


def test_held_out_tasks_are_scored_apart_and_shared_with_the_arm_none():
    with learning_session("tasks.limit=2") as session:
        none, recipe = evolve(session).arms["none"], session.recipe
    before = count("lake.duckdb")
    found = api.score("lake.duckdb", recipe, policy=pupil, held_out=True)
    assert (found["wins"], found["episodes"], count("lake.duckdb")) == (none.wins, 6, before)
    assert api.score("lake.duckdb", policy=pupil)["tasks"] == 2
    fewer = recipe.model_copy(update={"eval": recipe.eval.model_copy(update={"limit": 4})})
    assert api.score("lake.duckdb", fewer, policy=pupil, held_out=True)["tasks"] == 4


def test_a_score_needs_no_designer_and_no_objective_that_can_be_met():
    Path("policies.py").write_text(POLICIES)
    flags = "--set=designer.model=absent.gguf", "--set=rigger.max_rollouts=4", "--db=s.duckdb"
    found = envlab("score", "demo", *flags, "--policy=policies.py:stuck", "--json")
    assert (found["success"], found["episodes"]) == (0, 9)
    assert {"name": "loops", "count": 9}.items() <= found["weaknesses"][0].items()
    assert "rigger.max_rollouts" in envlab("run", "s.duckdb", code=2)


def test_errors_are_not_counted_and_a_mended_function_plays_them_again():
    Path("p.py").write_text("def act(turn):\n    raise ValueError('oops')")
    command = "score", "demo", "--db=s.duckdb", "--policy=p.py:act", "--set=tasks.limit=1"
    assert "Errors took out 3 episodes, such as: The policy raised ValueError: oops" in envlab(
        *command, code=1
    )
    Path("p.py").write_text(POLICIES + "act = stuck")
    assert envlab(*command, "--json")["errors"] == 0
    Path("p.py").write_text(POLICIES + "act = careful")
    assert "played afresh" in envlab(*command)


def test_compare_pairs_by_task_and_names_what_differs():
    Path("policies.py").write_text(POLICIES)
    good = envlab("score", *DEMO, "--db=a.duckdb", "--policy=policies.py:careful", "--json")
    more = "--set=tasks.limit=14", "--set=tasks.seeds=1"
    envlab("score", *DEMO, *more, "--db=b.duckdb", "--policy=policies.py:stuck")
    found = envlab("compare", "a.duckdb", "b.duckdb", "--json")
    assert (found["tasks"], found["difference"]) == (12, pytest.approx(good["success"]))
    assert 0 < found["low"] < found["difference"] < found["high"] <= 1
    assert set(found["recipes"]) == {"policy.function", "tasks.limit", "tasks.seeds"}
    assert len(found["parting"]) == found["differing"] == good["wins"] // 2
    mine, theirs = found["parting"][0]["episodes"]
    assert count("a.duckdb", f"id = {mine} AND outcome = 'won'") == 1
    assert count("b.duckdb", f"id = {theirs} AND outcome <> 'won'") == 1
    back = api.compare("b.duckdb", "a.duckdb")
    assert (back["difference"], back["high"]) == pytest.approx(
        (-found["difference"], -found["low"]), abs=0.09
    )
    assert "a does better than b" in envlab("compare", "a.duckdb", "b.duckdb")


def test_equal_sessions_have_an_interval_and_unscored_ones_a_cure():
    api.score("a.duckdb", lake_recipe(), policy=stuck)
    shutil.copy("a.duckdb", "copy.duckdb")
    found = api.compare("a.duckdb", "copy.duckdb")
    assert found["low"] < -0.5 and found["difference"] == 0 and found["high"] > 0.5
    lake_session(path="new.duckdb").close()
    with pytest.raises(InputError, match=r"envlab score \S*new.duckdb`"):
        api.compare("a.duckdb", "new.duckdb")
    api.score("taxi.duckdb", lake_recipe("benchmark.name=taxi"), policy=lambda t: t.admissible[0])
    with pytest.raises(InputError, match="frozenlake and the other taxi"):
        api.compare("a.duckdb", "taxi.duckdb")


def test_sessions_that_have_learned_are_compared_by_their_harnessed_arms():
    with (
        learning_session("tasks.limit=2") as one,
        learning_session(policy=skater, path="b.duckdb") as other,
    ):
        gains = [session.evaluate()["arms"]["harnessed"]["success"] for session in (one, other)]
        found = api.compare(one.path, other.path)
        assert (found["on"], found["difference"]) == (
            "harnessed",
            pytest.approx(gains[0] - gains[1]),
        )
        assert found["recipes"]["policy.function"] == ["pupil", "skater"]
        assert api.compare(one.path, other.path, on="held-out")["difference"] == 0


def test_a_session_that_a_function_played_never_loads_a_model_in_its_place():
    with lake_session("tasks.limit=1") as session:
        session.run(None)
    assert "--policy FILE.py:skater" in envlab("score", "lake.duckdb", code=2)
    with Session("lake.duckdb") as session, pytest.raises(InputError, match="skater"):
        session.sampler(Job())
    before = count("lake.duckdb")
    Path("mine.py").write_text(
        f"import sys\nsys.path.append({str(ROOT)!r})\nfrom tests.support import skater"
    )
    assert envlab("score", "lake.duckdb", "--policy=mine.py:skater", "--json")["episodes"] == 3
    assert envlab("score", "lake.duckdb", "--json")["episodes"] == 3  # the session keeps the name
    assert count("lake.duckdb") == before
    assert "no function other" in envlab("score", "lake.duckdb", "--policy=mine.py:other", code=2)


def test_long_work_says_what_is_left_at_its_recent_pace(monkeypatch):
    clock, said = iter([0, 10, 20, 21]), []
    monkeypatch.setattr(remaining.time, "monotonic", lambda: next(clock))
    job = Job(listener=said.append)
    for done in (0, 1, 2, 0):
        job.count("{} tasks", done, 32)
    monkeypatch.undo()
    assert said == [
        "0 of 32 tasks (32 left)",
        "1 of 32 tasks (31 left, about 5 min)",
        "2 of 32 tasks (30 left, about 5 min)",
        "0 of 32 tasks (32 left)",
    ]
