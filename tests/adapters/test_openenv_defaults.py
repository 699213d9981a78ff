"""What the adapter `openenv` makes of a server, when a recipe gives only its URL."""

import itertools
from contextlib import contextmanager

import pytest

from envlab import Action, InputError, Stack, Task
from envlab.harness.game import play
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.mock_servers import declined, openenv_server, seen
from tests.needs import need_module
from tests.support import do

need_module("openenv")

from envlab.adapters.openenv import actions, survey  # noqa: E402

BARE = Stack(benchmark="openenv", task="train-0")
MCP = {"/schema": {"action": {"properties": {"tool_name": {}, "arguments": {}}}}}


@contextmanager
def world(reset=lambda _: seen("Begin."), step=None, routes=None, **options):
    with openenv_server(reset, step, routes) as mock:
        settings = BenchmarkSettings(name="openenv", options={"url": mock.url, **options})
        with Benchmarks(settings) as pool:
            yield pool


def outcome(rewards, **options):
    def step(action):
        number = int(action["text"])
        return seen("Go on.", rewards[number], done=number == len(rewards) - 1)

    with world(step=step, **options) as pool:
        return play(BARE, do(*map(str, range(len(rewards)))), pool).outcome


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [([1], "won"), ([-0.1, 0.2, 1], "won"), ([0.99], "lost"), ([0.5, 0.5], "lost"), ([0], "lost")],
)
def test_only_the_full_reward_wins(rewards, expected):
    assert outcome(rewards) == expected


@pytest.mark.parametrize("rewards", [[3], [1, 1], [1, 0]])
def test_rewards_on_another_scale_need_the_recipe_to_say_what_a_win_is(rewards):
    with pytest.raises(InputError, match=r"options\.success"):
        outcome(rewards)
    assert outcome(rewards, success="total >= 1") == "won"


def ids(reset, **options):
    with world(reset, **options) as pool:
        return list(pool.tasks("openenv"))


def test_a_server_that_ignores_its_seed_has_one_task():
    count = itertools.count()
    assert ids(lambda _: seen("Two and two?")) == ["train-0"]
    assert ids(lambda _: seen(f"Question {next(count) % 4}.")) == ["train-0"]
    assert ids(lambda data: seen(f"Question {data['seed']}."), reset_options={"seed": 1}) == [
        "train-0"
    ]
    assert len(ids(lambda _: seen("Guess my number."), tasks_differ=True)) == 200


def test_no_held_out_seed_repeats_a_training_one():
    def of_pool(size):
        return ids(lambda data: seen(f"Question {data['seed'] % size}."))

    assert of_pool(3) == ["train-0", "train-1", "train-2"]
    assert of_pool(4) == ["train-0", "train-1", "test-0", "test-1"]
    assert len(of_pool(200)) == 200


def test_a_seed_that_the_server_declines_stays_a_task_and_stops_no_other():
    def reset(data):
        return declined("No such seed.") if data["seed"] == 2 else seen(f"Question {data['seed']}.")

    assert len(ids(reset)) == 200


def test_a_server_that_lists_tasks_and_ignores_the_choice_has_one():
    tasks = [Task("test-0", "test", True), Task("train-0", "train", False)]
    assert survey.of_list(tasks, lambda task: "The same.") == tasks[1:]
    assert survey.of_list(tasks, lambda task: task.id) == tasks


def test_a_fingerprint_follows_what_the_server_says_and_not_its_port():
    def fingerprint(version, question):
        routes = {"/metadata": {"version": version}}
        with world(lambda _: seen(question), routes=routes) as pool, pool.lease("openenv") as env:
            return env.fingerprint("train-0")

    first = fingerprint("1", "Two and two?")
    assert first == fingerprint("1", "Two and two?")
    assert first not in (fingerprint("2", "Two and two?"), fingerprint("1", "Three and three?"))


def test_a_task_in_the_metadata_is_read_at_the_start_and_no_metadata_later():
    with world(
        reset=lambda _: seen(metadata={"task_id": 7, "question": "Two and two?"}),
        step=lambda _: seen(done=True, metadata={"message": "It was 4."}),
    ) as pool:
        episode = play(BARE, do("5"), pool)
    assert (episode.start.shown.text, episode.steps[0].shown.text) == ("question: Two and two?", "")


def test_metadata_that_may_hold_the_answer_needs_a_template():
    def reset(_):
        return seen(metadata={"riddle": "Two and two?", "key": "4"})

    with world(reset) as pool, pytest.raises(InputError, match=r"riddle, key.*options.observation"):
        pool.tasks("openenv")
    template = "{{ obs.metadata.riddle if first else text }}"
    with world(reset, lambda _: seen("Wrong."), observation=template) as pool:
        episode = play(BARE, do("5"), pool)
    assert (episode.start.shown.text, episode.steps[0].shown.text) == ("Two and two?", "Wrong.")


@pytest.mark.parametrize(
    ("kind", "expected", "refused"),
    [
        ("transport_error", "error", False),
        ("timeout", "error", False),
        ("invalid_args", "truncated", True),
        ("execution_error", "truncated", False),
    ],
)
def test_a_tools_error_is_the_servers_or_the_policys(kind, expected, refused):
    def step(action):
        if action["type"] == "list_tools":
            return seen(tools=[{"name": "look", "input_schema": {}}])
        return seen(tool_name="look", error={"error_type": kind, "message": "It failed."})

    with world(step=step, routes=MCP) as pool:
        episode = play(BARE, [Action("look")], pool)
    assert (episode.outcome, episode.steps[0].refused) == (expected, refused)
    assert "It failed." in episode.steps[0].shown.text


def test_a_tool_keeps_all_its_rules_and_fields():
    node = {"$ref": "#/$defs/Node"}
    fields = {"title": {"type": "string", "description": "Long. " * 80}, "below": node}
    schema = {
        "$defs": {"Node": {"title": "Node", "type": "object", "properties": fields}},
        "properties": {
            "trees": {"type": "array", "items": node},
            "notch": {"anyOf": [{"type": "integer", "maximum": 9}, {"type": "null"}]},
            "label": {"type": ["string", "null"]},
        },
    }
    listed = {"name": "plant", "description": "Plant.\n\nOnly odd notches.", "inputSchema": schema}
    offered = actions.of_mcp(listed)
    assert str(offered.tool) == "plant(trees: array, notch: integer, label: string)"
    trees, notch, _ = offered.tool.parameters
    assert offered.tool.description == "Plant. Only odd notches." and notch.schema == {"maximum": 9}
    assert list(trees.schema["items"]["properties"]) == ["title", "below"]
    assert "$ref" not in str(trees)
