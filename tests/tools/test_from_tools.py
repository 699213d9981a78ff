"""A task made of functions, a list of tasks and a check."""

import enum
import json
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, Field

import envlab
from envlab import Action, Evaluation, InputError, Session, Stack, ToolError, from_tools
from envlab.core.conformance import conform
from envlab.harness.arguments import decoded, refusal
from envlab.llm.messages import declaration
from envlab.rollout.job import Job
from tests import support
from tests.own_task import calls_of, desk, desk_recipe, idler, restarter, say

TASKS = [{"id": "a", "prompt": "Add.", "state": {"sum": 0}, "want": 3}]


def add(state, amount: int):
    """Add to the sum."""
    if amount < 0:
        raise ToolError("only upwards")
    state["sum"] += amount
    return {"sum": state["sum"]}


def is_sum(state, task):
    return state["sum"] == task["want"]


def adding(amount):
    return Action("add", {"amount": amount})


def started(tools=(add,), tasks=TASKS, check=is_sum):
    env = from_tools("Count.", tools, tasks, check)()
    env.reset(env.tasks()[0].id)
    return env


def test_an_episode_has_its_own_state_and_ends_with_the_reply():
    env = started()
    assert env.step(adding(3)).observation.text == '{"sum": 3}'
    refused = env.step(adding(-1))
    assert (refused.refused, refused.observation.text) == (True, "Error: only upwards")
    assert env.step(say()).terminated and env.evaluate().success
    env.reset("a")
    assert not env.evaluate().success and TASKS[0]["state"] == {"sum": 0}
    assert "want" not in json.dumps(env.get_env_state())
    assert not conform(env, "a").problems


def test_a_check_may_read_the_reply_and_the_calls_and_changes_nothing():
    def check(state, task, reply, calls):
        task.pop("want")
        state["sum"] = 99
        return Evaluation(False, 0.5, reason=f"{reply} {calls[0]['result']}")

    env = started(check=check)
    env.step(adding(1))
    env.step(say("Hi."))
    assert env.evaluate().reason == env.evaluate().reason == 'Hi. {"sum": 1}'
    assert env.step(adding(1)).observation.text == '{"sum": 2}'


@pytest.mark.parametrize("result", [None, "False", 0.3])
def test_a_check_that_returns_no_verdict_is_an_error(result):
    with pytest.raises(envlab.BenchmarkError, match="must return a bool or an Evaluation"):
        started(check=lambda state, task: result).evaluate()


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Line(BaseModel):
    article: str = Field(description="Its code.")
    count: int = Field(ge=1)


class Address(TypedDict):
    street: str
    floor: NotRequired[int]


async def order(
    state,
    lines: list[Line],
    to: Address,
    size: Size,
    speed: Literal["slow", "fast"] = "slow",
    tip: Annotated[float, Field(ge=0, le=5)] | None = None,
    copies: int = Field(1, le=3),
):
    """Order some things.

    They come by post.

    Args:
        to: Where they go.
    """
    return [lines[0].count, to["street"], size.name, speed, tip, copies]


ORDER = {"lines": [{"article": "x", "count": 2}], "to": {"street": "High"}, "size": "large"}


def test_a_tool_has_its_whole_schema_and_gets_values_of_its_own_types():
    env = started([order])
    function = declaration(env.tools()[0])["function"]
    fields = function["parameters"]["properties"]
    assert function["description"] == "Order some things. They come by post."
    assert function["parameters"]["required"] == ["lines", "to", "size"]
    assert fields["lines"]["items"]["properties"] == {
        "article": {"description": "Its code.", "type": "string"},
        "count": {"minimum": 1, "type": "integer"},
    }
    assert (fields["to"]["description"], fields["to"]["required"]) == ("Where they go.", ["street"])
    assert (fields["size"]["enum"], fields["speed"]["default"]) == (["small", "large"], "slow")
    assert (fields["tip"]["type"], fields["tip"]["maximum"]) == ("number", 5)
    answer = env.step(Action("order", ORDER)).observation.text
    assert json.loads(answer) == [2, "High", "LARGE", "slow", None, 1]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"tip": None}, None),
        ({"lines": json.dumps(ORDER["lines"])}, None),
        ({"tip": 6}, "greater than the maximum of 5"),
        ({"lines": [{"article": "x", "count": 0}]}, "at [0].count"),
        ({"to": {}}, "'street' is a required property"),
        ({"lines": "[NaN]"}, "Expected order("),
        ({"size": "huge"}, "Expected order("),
    ],
)
def test_arguments_are_held_to_the_schema_before_a_tool_runs(change, said):
    tools = started([order]).tools()
    problem = refusal(decoded(Action("order", ORDER | change), tools), tools)
    assert problem is None if said is None else said in problem


def undocumented(state, x: int):
    pass


def untyped(state, x):
    """Do it."""


def stateless():
    """Do it."""


def forgetful(star: str):
    """Do it."""


def reply(state):
    """Do it."""


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"tools": [undocumented]}, "needs a docstring"),
        ({"tools": [untyped]}, "x of the tool untyped needs a type"),
        ({"tools": [stateless]}, "needs a first parameter"),
        ({"tools": [forgetful]}, r"Write `def forgetful\(state, star"),
        ({"tools": [reply]}, "Rename that tool"),
        ({"tools": [add, add]}, "Two tools are named add"),
        ({"tools": []}, "at least one tool"),
        ({"tasks": []}, "No tasks"),
        ({"tasks": TASKS * 2}, r"tasks\[1\]: an earlier task has the id 'a'"),
        ({"tasks": [{"id": 1}]}, r"tasks\[0\]: the key prompt is missing"),
        ({"tasks": [{**TASKS[0], "Held-Out": True}]}, "as 'held_out'"),
        ({"tasks": "absent.jsonl"}, "Cannot read absent.jsonl"),
        ({"check": lambda state: True}, r"must be check\(state, task\)"),
    ],
)
def test_a_mistake_in_the_definition_is_named(given, said):
    with pytest.raises(InputError, match=said):
        started(**given)


def sides(tasks):
    return {task.id: task.held_out for task in started(tasks=tasks).tasks()}


def test_a_fifth_is_held_out_by_id_and_copies_stay_together():
    tasks = [{"id": n, "prompt": f"Add {n}."} for n in range(1000)]
    found = sides(tasks)
    assert 160 < sum(found.values()) < 240
    assert sides(tasks[:499:-1]).items() <= found.items()
    copies = [{"id": n, "prompt": "Add.", "state": {"n": n % 2}} for n in range(40)]
    copies[0]["held_out"] = True
    copies[1]["held_out"] = "false"
    assert sides(copies) == {str(n): n % 2 == 0 for n in range(40)}


def test_a_file_as_people_save_it_gives_the_same_tasks():
    lines = [
        json.dumps({"id": n, "prompt": "Où?", "kind": "k"}, ensure_ascii=False) for n in (1, 2)
    ]
    Path("t.jsonl").write_bytes(("\ufeff" + "\r\n \r\n".join(lines)).encode())
    assert started(tasks="t.jsonl").tasks() == started(tasks=map(json.loads, lines)).tasks()
    Path("t.jsonl").write_text(f"[{','.join(lines)}]")
    with pytest.raises(InputError, match="is JSON, not JSONL"):
        started(tasks="t.jsonl")
    Path("t.jsonl").write_text(f"{lines[0]}\n\n{lines[1][:-1]}")
    with pytest.raises(InputError, match="line 3 is not valid JSON"):
        started(tasks="t.jsonl")


def test_init_writes_a_project_that_verifies_and_replaces_nothing():
    assert "envlab verify recipe.toml" in support.envlab("init", "my desk")
    found = support.envlab("verify", "my desk/recipe.toml", "--limit", 30, "--json")
    assert (found["tasks"], found["idle_wins"], found["problems"]) == (30, 0, [])
    Path("my desk/desk.py").write_text("mine")
    assert "exists" in support.envlab("init", "my desk", code=2)
    assert Path("my desk/desk.py").read_text() == "mine"


def test_a_tool_that_crashes_is_an_error_at_its_line_and_no_loss():
    [task, *_] = desk()
    file = Path("desk.py")
    file.write_text(file.read_text().replace('return "ok"', "return 1 / 0"))
    stack = Stack(benchmark="desk", task=task["id"])
    episode = envlab.play(stack, calls_of(task), recipe=desk_recipe())
    assert (episode.outcome, episode.error_source) == ("error", "benchmark")
    assert "ZeroDivisionError" in episode.error and "desk.py, line" in episode.error


def test_losses_are_grouped_by_reason_and_stopping_early_is_no_weakness():
    tasks = desk()
    wrong = sum(task["kind"] != "frozen" for task in tasks[:16])
    found = envlab.score("s.duckdb", desk_recipe(), policy=restarter)
    assert found["reasons"] == [{"name": "chose the wrong fix", "count": wrong}]
    assert found["weaknesses"] == [] and found["wins"] == 16 - wrong
    listed = envlab.read_session("s.duckdb", "FROM episodes WHERE reason IS NULL")
    assert set(listed.outcome) == {"won"}


def test_the_designer_is_told_the_reasons():
    desk()
    with Session(
        "s.duckdb", desk_recipe("designer.kind=backplay", "tasks.per_round-"), policy=idler
    ) as s:
        s.jobs.advance(1)
        [finding] = s.task_run(envlab.store.iterations.get(s.db, 1), Job()).findings
    assert finding.weakness == "did nothing" and 'says: "did nothing"' in finding.fact


def test_an_edited_task_outdates_only_itself_and_another_file_outdates_all():
    def outdated():
        envlab.score("s.duckdb", desk_recipe(), policy=idler)
        return list(envlab.read_session("s.duckdb", "FROM episodes WHERE outdated").task)

    tasks = desk()
    Path("rules.json").write_text("1")
    Path("desk.py").write_text(Path("desk.py").read_text() + 'RULES = open("rules.json").read()\n')
    assert outdated() == []
    tasks[2]["expected"][0] = "none"
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    with pytest.warns(UserWarning, match="the data of request-2"):
        assert outdated() == ["request-2"]
    Path("rules.json").write_text("2")
    with pytest.warns(UserWarning, match="rules.json"):
        assert len(outdated()) == 17


def test_a_stages_steps_are_earlier_turns():
    def policy(turn):
        turns.append(turn)
        return say()

    [task, *_] = desk()
    turns = []
    stack = Stack(benchmark="desk", task=task["id"]).wrap(support.stage(*calls_of(task)[:2]))
    envlab.roll_out(stack, policy=policy, recipe=desk_recipe())
    assert turns[0].first == task["prompt"] and '"online"' in turns[0].observation
    assert [action for action, _ in turns[0].history] == calls_of(task)[:2]


def test_verify_tells_a_copy_from_a_task_with_the_same_prompt():
    tasks = desk(40)
    tasks[-1] = tasks[0] | {"id": "copy", "held_out": True}
    tasks[-2]["prompt"] = tasks[1]["prompt"]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    found = support.envlab("verify", "desk.py", "--json", code=1)
    assert [problem["task"] for problem in found["problems"]] == ["copy"]
