"""Held-out tasks stay held out: behind a Chain, in exports, and by their content."""

from pathlib import Path

import pytest

import envlab as api
from envlab import Chain, InputError, Stack
from envlab.adapters.fetch.adapter import Fetch
from envlab.adapters.frozenlake.adapter import FrozenLake, held_out_lakes, lakes
from envlab.adapters.taxi.adapter import Taxi
from envlab.adapters.toy24.adapter import Toy24
from envlab.core.conformance import conform, is_won_by
from envlab.core.overlaps import content_of, overlaps
from envlab.core.records import Task
from envlab.rollout.job import Job
from tests.exchange.test_upstream import imported, lines
from tests.support import LAKE, do, envlab, lake_session, skater

UNSEEN = Stack(benchmark="frozenlake", task="test-0")
LEAKS = [LAKE.wrap(Chain(next=UNSEEN)), LAKE.wrap(Chain(next=LAKE.wrap(Chain(next=UNSEEN))))]
COPIED = """
from envlab.adapters.frozenlake.adapter import FrozenLake

class Copied(FrozenLake):
    def tasks(self):
        return [task for task in super().tasks() if task.id in ("train-0", "test-1", "test-2")]

    def start(self, task, seed):
        return super().start(task.replace("test-2", "train-0"), seed)
"""


@pytest.mark.parametrize("stack", LEAKS)
def test_no_chain_into_a_held_out_task_is_judged_or_passes_the_checks(stack):
    with pytest.raises(InputError, match="test-0 is held out, so a Chain may not lead to it"):
        api.judge(stack, policy=skater)
    stack.save("stack.json")
    assert "test-0 is held out" in envlab("check", "--stack", "stack.json", code=2)


def test_an_imported_stack_that_reaches_a_held_out_task_is_not_exported():
    imported(lines(*(stack.model_dump() for stack in [LAKE, UNSEEN, *LEAKS])))
    found = envlab("export", "s.duckdb", "out", "--format", "stacks", "--json")
    assert [file.stem for file in Path("out").iterdir()] == [LAKE.hash]
    assert [note.rpartition(": ")[2] for note in found["notes"]] == ["test-0 is held out."] * 3


def repeated(*tasks, marker="", won=False, same=True):
    """The pairs that are found among tasks given as an id, observations and a solution."""
    contents = {}
    for name, seen, solution in tasks:
        split = name.partition("-")[0]
        task = Task(name, split, held_out=not split.startswith("train"))
        contents[task] = content_of(seen, solution and do(*solution), marker)
    found = overlaps(contents, lambda task, actions: won)
    return [(pair.task.id, pair.original.id) for pair in found if pair.same_task == same]


def test_one_goal_and_solution_make_the_same_task_unless_it_is_in_another_room():
    tasks = [
        ("test-0", ["Good day. Goal: tea", "steam"], ["boil"]),
        ("test-1", ["A hall. Goal: soup", "steam"], ["boil"]),
        ("test-2", ["A hall. Goal: rice", "a stove"], ["cook"]),
        ("train-0", ["Hello. Goal: tea", "steam"], ["boil"]),
        ("train-1", ["A shed. Goal: rice", "a fire"], ["cook"]),
    ]
    assert repeated(*tasks, marker="Goal: ") == [("test-0", "train-0")]
    assert repeated(*tasks, marker="Goal: ", same=False) == [("test-2", "train-1")]


def test_only_a_split_that_is_held_out_must_differ_from_the_others():
    def twins(first, second):
        return repeated((first, ["tea"], ["boil"]), (second, ["tea"], ["boil"]))

    assert twins("valid-0", "test-0") == [("test-0", "valid-0")]
    assert twins("test-0", "test-1") == twins("train-0", "train2-0") == []


def test_one_first_observation_is_the_same_task_unless_it_hides_something_else():
    tasks = ("train-0", ["Make 6."], ["2*3"]), ("test-0", ["Make 6."], ["3*2"])
    assert repeated(*tasks, won=True) == [("test-0", "train-0")]
    assert repeated(*tasks, won=False) == []
    unsolved = ("train-0", ["Make 6."], None), ("test-0", ["Make 6."], None)
    assert repeated(*unsolved) == [("test-0", "train-0")]


def test_mazes_with_one_goal_are_the_same_only_if_they_look_it_all_the_way():
    assert repeated(
        ("train-0", ["Get out.", "a wall"], ["left"]),
        ("test-0", ["Get out.", "a pit"], ["left"]),
        ("test-1", ["Get out.", "a wall"], ["left"]),
        ("test-2", ["Get out."], None),
        won=True,
    ) == [("test-1", "train-0")]


def test_verify_reports_a_copied_task_as_a_problem():
    Path("copied.py").write_text(COPIED)
    [problem] = envlab("verify", "copied.py", "--json", code=1)["problems"]
    assert problem["task"] == "test-2" and "train-0" in problem["message"]


@pytest.mark.parametrize("adapter", [Fetch, FrozenLake, Taxi, Toy24])
def test_no_built_in_benchmark_has_a_task_in_two_splits(adapter):
    env = adapter()
    contents = {task: conform(env, task.id, thorough=False).content for task in env.tasks()}
    assert overlaps(contents, lambda task, actions: is_won_by(env, task.id, actions)) == []


def errand(task):
    env = Fetch()
    return (env.reset(task).text, *map(str, env.solution()))


def test_no_held_out_errand_is_trained_on_and_the_demos_all_differ():
    trained = {errand(f"train-{n}") for n in range(400)}
    valid = {errand(f"valid-{n}") for n in range(100)}
    test = {errand(f"test-{n}") for n in range(100)}
    assert (len(trained), len(valid), len(test), len(trained | valid | test)) == (215, 23, 50, 288)
    assert {errand(f"test-{n}") for n in range(50)} == test


def test_training_tasks_are_those_that_stored_stacks_were_written_for():
    assert errand("train-399") == (
        "Fetch the coin from the office.",
        "go office",
        "open drawer",
        "take coin",
    )
    env = FrozenLake()
    env.reset("train-99")
    assert env.lake == ("SFFH", "HFFF", "FFHF", "FFFG")
    assert len({*lakes(4)[::2], *held_out_lakes(4)}) == 200


def test_nothing_is_practised_on_a_chain_into_a_held_out_task():
    with lake_session() as session:
        with pytest.raises(InputError, match="test-0 is held out"):
            session.sampler(Job()).practise(LEAKS[1], 1, 1)
        assert session.summary()["episodes"] == 0
