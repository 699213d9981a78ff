"""BFCL's multi-turn sets, with its own checker."""

import builtins

import pytest

from envlab import Action, Stack
from envlab.adapters.bfcl import package
from envlab.adapters.bfcl.adapter import EXECUTOR, Bfcl
from envlab.core.errors import InputError
from envlab.core.records import misuse, reply
from envlab.harness.game import play, tools_before
from envlab.runtime.benchmarks import Benchmarks
from tests.needs import need


@pytest.fixture(scope="module")
def bfcl():
    need((package.home() / "installed").exists(), "run `envlab data pull bfcl`")
    return Bfcl()


def outcome(env, task, actions):
    env.reset(task)
    for action in actions:
        assert not misuse(action, env.current_tools())
        if env.step(action).ends:
            break
    return env.evaluate()


def solution(env, task):
    env.reset(task)
    return env.solution()


def test_the_base_references_win_and_answering_in_words_alone_wins_none(bfcl):
    base = [task.id for task in bfcl.tasks() if task.kind == "base"]
    assert len(base) == 200
    assert all(outcome(bfcl, task, solution(bfcl, task)).success for task in base)
    idle = {outcome(bfcl, task, [reply("No.")] * 9).reason for task in base}
    assert idle == {"empty turn model response"}


def test_a_scenario_is_on_one_side_in_all_four_sets(bfcl):
    sides = {}
    for task in bfcl.tasks():
        sides.setdefault(task.id.rpartition("_")[2], set()).add(task.held_out)
    assert len(bfcl.tasks()) == 800
    assert list(sides.values()).count({True}) == 40 and list(sides.values()).count({False}) == 160


def test_a_wrong_call_or_an_unanswered_turn_loses(bfcl):
    task = "multi_turn_base_0"
    right = solution(bfcl, task)
    stray = Action("mkdir", {"dir_name": "other"})
    assert outcome(bfcl, task, [stray, *right]).reason == "instance state mismatch"
    assert outcome(bfcl, task, right[:-1]).reason == "did not answer every turn"


def test_a_missing_function_is_offered_from_its_turn_on(bfcl):
    task = "multi_turn_miss_func_0"
    with Benchmarks() as source:
        episode = play(Stack(benchmark="bfcl", task=task), solution(bfcl, task), source)
        offered = ["sort" in [t.name for t in own] for own in tools_before(episode, source)]
        early = play(episode.stack, [Action("sort", {"file_name": "a"})], source)
    first = offered.index(True)
    assert episode.outcome == "won" and all(offered[first:]) and early.steps[0].refused
    assert "more functions" in episode.steps[first - 1].shown.text
    with pytest.raises(InputError, match="calls tail"):
        bfcl.check_task_data("multi_turn_miss_func_49")


def test_none_of_the_models_text_reaches_eval_and_no_instance_is_kept(bfcl, monkeypatch):
    evaluated = []
    real = builtins.eval
    executor = package.module(EXECUTOR)

    def watched(text):
        evaluated.append(text)
        return real(text, vars(executor))

    monkeypatch.setattr(executor, "eval", watched, raising=False)
    content = "') or ls(a=True) or ('"
    bfcl.reset("multi_turn_base_0")
    answer = bfcl.step(Action("echo", {"content": content}))
    assert content in answer.observation.text and "ls(" not in evaluated[0]
    assert bfcl.step(Action("__import__", {})).refused and len(evaluated) == 1
    bfcl.close()
    assert not [name for name in vars(executor) if name.endswith("_instance")]
