"""The adapter `openenv`, on OpenEnv's own servers and on envlab's."""

import random
import socket

import pytest

from envlab import Action, InputError, Stack, Stage, contract
from envlab.core.conformance import conform
from envlab.harness.game import Episode, begin, play
from envlab.loop.probes import solution_of
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need_module
from tests.serving import foreign, generate, serving
from tests.support import do, envlab, hook, stage

need_module("openenv")
BARE = Stack(benchmark="openenv", task="train-0")
SHOUT = hook("filter_action", "return Action('do', {'message': action.kwargs['message'].upper()})")


def at(url, **options):
    return Benchmarks(BenchmarkSettings(name="openenv", options={"url": url, **options}))


def say(text):
    return Action("do", {"message": text})


def climb(way, **more):
    return Action("step", {"way": way, **more})


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    generate(folder := tmp_path_factory.mktemp("generated"))
    with foreign("generated", folder) as server:
        yield server.url


@pytest.fixture(scope="module")
def ladder():
    with foreign("ladder") as server:
        yield server.url


def test_a_contract_changes_an_episode_of_the_server_that_openenv_generates(echo):
    with at(echo, success="total >= 1") as pool:
        bare, changed = (play(s, [say("hello")], pool) for s in (BARE, BARE.wrap(SHOUT)))
        staged = play(BARE.wrap(stage(say("hello"))), [say("again")], pool)
    assert bare.steps[0].shown.text == "echoed_message: hello\nmessage_length: 5"
    assert changed.steps[0].shown.text == "echoed_message: HELLO\nmessage_length: 5"
    assert (bare.outcome, staged.outcome) == ("truncated", "won")


def test_two_episodes_take_turns_on_a_server_that_holds_one(echo):
    template = "{{ obs.metadata.step | default(0) }} {{ obs.echoed_message }}"
    with (
        at(echo, observation=template) as pool,
        begin(Episode(BARE, 0), pool) as one,
        begin(Episode(BARE, 1), pool) as other,
    ):
        turns = [(one, "a"), (one, "b"), (other, "x"), (one, "c"), (other, "y")]
        seen = [game.step(say(text)).shown.text for game, text in turns]
    assert seen == ["1 a", "2 b", "1 x", "3 c", "2 y"]


def test_the_commands_work_on_a_url(echo):
    where = ("--set", f"options.url={echo}")
    assert len(envlab("tasks", "openenv", *where, "--json")) == 1  # every seed starts alike
    assert "doing nothing wins 0" in envlab("verify", "openenv", "--limit", 1, *where)


def test_more_sessions_than_the_server_holds_are_an_error_with_the_cure(echo):
    with at(echo, sessions=2) as pool, begin(Episode(BARE, 0), pool):
        second = play(BARE, [], pool)
    assert second.error_source == "benchmark" and "Lower options.sessions" in second.error


def test_a_schema_becomes_a_typed_tool(ladder):
    actions = [climb("up", notes='["a"]'), climb("up", by=50), climb("up", notes="[")]
    with at(ladder) as pool:
        episode = play(BARE, [*actions, climb("left"), climb("up", by=9), climb("up")], pool)
        with pool.lease("openenv") as env:
            assert list(map(str, env.tools())) == ["step(way: up|down, by: integer, notes: array)"]
            assert "answer" not in str(env.get_env_state())
    assert [step.refused for step in episode.steps] == [False, True, True, True, False]
    assert 'notes: ["a"]' in episode.steps[0].shown.text
    assert "by: 50 is greater than the maximum of 9" in episode.steps[1].shown.text
    assert episode.outcome == "won"


def test_a_servers_failure_is_no_loss_and_the_next_episode_runs(ladder):
    with at(ladder) as pool:
        broken, after = (play(BARE, [climb(way, by=5)] * 2, pool) for way in ("down", "up"))
    assert (broken.outcome, broken.error_source) == ("error", "benchmark")
    assert "The ladder broke." in broken.error and after.outcome == "won"


def test_an_episode_that_does_not_repeat_is_an_error_when_it_has_to_take_turns(ladder):
    def interrupted(pool):
        play(BARE, [], pool)
        yield climb("up")

    with at(ladder) as pool:
        assert "did not repeat" in play(BARE, interrupted(pool), pool).error


@pytest.mark.parametrize("name", ["adder", "subclassed"])
def test_mcp_tools_become_tools(name):
    with foreign(name) as server, at(server.url) as pool:
        episode = play(BARE, [Action("add", {"a": 2, "b": 3})], pool)
        server.terminate()
        server.wait()
        assert play(BARE, [], pool).error_source == "benchmark"
    assert episode.steps[0].shown.text == "The sum is 5."


def test_envlabs_own_server_wrapped_again_gives_the_same_episodes(benchmarks):
    task = next(iter(benchmarks.tasks("taxi")))
    path = solution_of(bare := Stack(benchmark="taxi", task=task), benchmarks)
    stack = bare.wrap(
        Stage(actions=path[:2]), contract("flaky_tools", rate=0.1), contract("redact_words")
    )
    stack.save("taxi.json")
    names = ["north", "south", "east", "west", "pickup", "dropoff", "fly"]
    walks = [do(*random.Random(seed).choices(names, k=200)) for seed in range(3)]

    def told(stack, actions, pool, seed):
        with begin(episode := Episode(stack, seed), pool) as game:
            seen = [episode.start.shown.text, game.tools[0].name]
            for action in actions:
                if not game.over:
                    seen.append(game.admissible())
                    step = game.step(action)
                    seen.append((step.shown.text, step.refused, step.terminated))
            return seen, game.finish().outcome

    with serving("taxi.json") as server, at(server.url) as pool:
        assert pool.about("openenv").instructions == benchmarks.about("taxi").instructions
        assert list(pool.tasks("openenv")) == ["train-0"]
        outcomes = set()
        for seed, actions in enumerate([*walks, *[path[2:]] * 12]):
            direct = told(stack, actions, benchmarks, seed)
            assert told(BARE.model_copy(update={"seed": seed}), actions, pool, seed) == direct
            outcomes.add(direct[1])
        with pool.lease("openenv") as env:
            assert not conform(env, "train-0").problems
    assert outcomes == {"won", "truncated"}


def test_a_bad_address_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        closed = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with foreign("other") as other:
        for options, said in [
            ({}, "needs one of"),
            ({"url": "localhost:8000"}, "url"),
            ({"url": closed}, "Connection refused"),
            ({"url": other.url}, "no OpenEnv server"),
            ({"url": closed, "success": "a b"}, "options.success"),
            ({"url": closed, "api_key_env": "NO_SUCH_KEY"}, "api_key_env"),
            ({"ur": closed}, "Did you mean url"),
        ]:
            pool = Benchmarks(BenchmarkSettings(name="openenv", options=options))
            with pool, pytest.raises(InputError, match=said):
                pool.tasks("openenv")
