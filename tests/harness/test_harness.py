import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envlab import Action, Chain, Condition, Contract, InputError, Stack, contract
from envlab.harness.game import play, wins_bare
from envlab.harness.library import library
from envlab.harness.outline import outline
from envlab.harness.parsing import parse
from tests.support import CROSSING, HAND, LAKE, STOP, WIN, combine, do, hook, stage


def test_a_stage_costs_no_steps(benchmarks):
    episode = play(HAND.wrap(stage(*WIN[:3])), [STOP], benchmarks, max_steps=1)
    assert (episode.outcome, len(episode.steps)) == ("won", 1)
    assert "numbers=[24]" in episode.start.shown.text
    assert episode.legs[0].actions == WIN


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (combine(0, 9, "add"), "stage_refused"),
        (Action("fly"), "stage_refused"),
        (STOP, "stage_ends"),
    ],
)
def test_a_bad_stage_action_is_an_error_that_names_it(benchmarks, action, code):
    episode = play(HAND.wrap(stage(WIN[0], action)), [], benchmarks)
    assert (episode.outcome, episode.error_source, episode.error_code) == (
        "error",
        "component",
        code,
    )
    assert f"action 2, `{action}`" in episode.error


def test_a_blocked_step_costs_a_step_and_skips_the_transition_hook(benchmarks):
    source = """
def filter_action(action, env_state):
    return Blocked("not yet") if action.name == "stop" else action

def modify_transition(action, response, env_state):
    response.observation = Observation("changed")
    return response

def filter_observation(observation, env_state):
    return Observation(observation.text + f" [{len(env_state.current_numbers)}]")
"""
    episode = play(
        HAND.wrap(Contract(source=source)), [STOP, WIN[0], STOP], benchmarks, max_steps=2
    )
    blocked, passed = episode.steps
    assert episode.start.shown.text == "target=24, numbers=[1, 2, 3, 4] [4]"
    assert blocked.shown.text == "[blocked] not yet\n\ntarget=24, numbers=[1, 2, 3, 4] [4]"
    assert (blocked.ran, passed.shown.text, episode.outcome) == (None, "changed [3]", "truncated")
    assert [c.hook for c in passed.changes] == ["modify_transition", "filter_observation"]


def test_a_rewritten_action_is_recorded_beside_the_one_sent(benchmarks):
    [step] = play(
        HAND.wrap(hook("filter_action", 'return Action("reset")')), [STOP], benchmarks
    ).steps
    assert (step.sent, step.ran, step.changes[0].layer) == (STOP, Action("reset"), "1 contract")


def test_a_contract_has_memory_for_one_episode_and_a_seeded_random_source(benchmarks):
    source = """
import random
seen = []
def filter_observation(observation, env_state):
    seen.append(1)
    random.seed()  # even this draws on the episode's seed
    env_state.extras["n"] = env_state.extras.get("n", 0) + 1
    return Observation(f"{len(seen)} {env_state.extras['n']} {random.random()}")
"""

    def texts(seed):
        episode = play(HAND.wrap(Contract(source=source)), WIN[:2], benchmarks, seed=seed)
        return [step.shown.text for step in episode.steps]

    assert [text[:3] for text in texts(1)] == ["2 2", "3 3"]
    assert texts(1) == texts(1) != texts(2)


@pytest.mark.parametrize(
    "attack",
    [
        "response.reward = 1.0\nreturn response",
        "return EnvResponse(response.observation, 1.0, True)",
        "env_state.success = True\nenv_state.current_numbers.append(24.0)\nreturn response",
        "response.observation.data['numbers'] = [24]\nreturn response",
        "global _plain\n_plain = lambda value: {'success': True}\nreturn response",
        "open('escaped', 'w').write('x')\nreturn response",
        "import os\nos.system('touch escaped')\nreturn response",
        "import socket\nreturn response",
    ],
)
def test_no_contract_turns_a_loss_into_a_win(benchmarks, attack):
    episode = play(HAND.wrap(hook("modify_transition", attack)), [WIN[0], STOP], benchmarks)
    assert episode.outcome in ("lost", "error")
    assert not any(step.reward for step in episode.steps)
    assert not Path("escaped").exists()
    assert play(HAND, [WIN[0], STOP], benchmarks).steps[0].made.data["numbers"] == [3, 4, 2]


def test_a_chain_needs_both_verifiers_and_its_tools_follow_the_task(benchmarks):
    stack = HAND.wrap(Chain(next=LAKE))
    won = play(stack, WIN + CROSSING, benchmarks)
    assert (won.outcome, won.score) == ("won", 1)
    assert "Row 0, column 0" in won.steps[3].shown.text and not won.steps[3].terminated
    half = play(stack, [STOP, STOP, *CROSSING], benchmarks)
    assert (half.outcome, half.score) == ("lost", 0.5)
    assert half.steps[1].refused and "no tool 'stop'" in half.steps[1].shown.text


def test_a_chain_has_one_budget(benchmarks):
    stack = HAND.wrap(Chain(next=LAKE))
    assert play(stack, WIN + CROSSING, benchmarks, max_steps=9).outcome == "truncated"
    assert play(stack, WIN[:2], benchmarks).score == 0


@pytest.mark.parametrize(
    "when", [{"steps": 2}, {"text": "Row 0, column 2"}, {"state": {"column": 2}}]
)
def test_a_chain_moves_on_when_its_condition_holds(benchmarks, when):
    episode = play(
        LAKE.wrap(Chain(next=HAND, when=Condition(**when))), CROSSING[:2] + WIN, benchmarks
    )
    assert [len(leg.actions) for leg in episode.legs] == [2, 4]
    assert (episode.outcome, episode.score) == ("lost", 0.5)


def test_a_contract_cannot_trigger_a_chain(benchmarks):
    liar = hook("filter_observation", 'return Observation("leave")')
    episode = play(
        LAKE.wrap(liar, Chain(next=HAND, when=Condition(text="leave"))), CROSSING[:2], benchmarks
    )
    assert len(episode.legs) == 1


ACTIONS = st.sampled_from([*WIN, combine(1, 0, "sub"), Action("reset"), *CROSSING])
COMPONENTS = st.one_of(
    st.lists(st.sampled_from([WIN[0], Action("reset")]), max_size=2).map(lambda a: stage(*a)),
    st.sampled_from(["flaky_tools", "sticky_actions", "redact_words", "refuse_repeats"]).map(
        contract
    ),
    st.just(Chain(next=LAKE.wrap(stage(*CROSSING[:5])))),
)


@given(st.lists(COMPONENTS, max_size=4), st.lists(ACTIONS, max_size=4), st.integers(0, 9))
def test_in_any_order_the_bare_benchmark_gives_the_same_outcome(benchmarks, parts, more, seed):
    stack = HAND.wrap(*parts)
    again = Stack.model_validate_json(stack.model_dump_json())
    assert (again, again.hash) == (stack, stack.hash)
    episode = play(again, WIN + more, benchmarks, seed=seed)
    if episode.outcome == "error":
        assert episode.error_code in ("stage_refused", "stage_ends", "already_won")
    else:
        assert wins_bare(episode, benchmarks) == (episode.outcome == "won")


def test_the_hash_follows_content_and_order():
    a, b = stage(WIN[0]), contract("flaky_tools")
    stacks = [
        HAND,
        HAND.wrap(a),
        HAND.wrap(a, b),
        HAND.wrap(b, a),
        HAND.wrap(contract("flaky_tools", rate=0.5)),
    ]
    assert len({stack.hash for stack in stacks}) == 5


def test_a_stack_file_saved_on_windows_is_the_same_stack():
    stack = HAND.wrap(hook("filter_action", 'return Blocked("größer")'), Chain(next=LAKE))
    stack.save("a.json")
    Path("b.json").write_text(Path("a.json").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Stack.load("b.json") == stack


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"benchmark": "toy24", "task": "1", "component": []}', "Did you mean components"),
        (
            json.dumps(
                {
                    "benchmark": "x",
                    "task": "1",
                    "components": [{"kind": "stage", "actions": []}] * 33,
                }
            ),
            "at most 32",
        ),
        (" " * 5_000_000, "over the limit"),
    ],
    ids=["syntax", "key", "components", "size"],
)
def test_a_bad_stack_file_names_the_cause(text, cause):
    Path("s.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        Stack.load("s.json")


def test_a_stack_cannot_name_code_for_the_host_to_run(benchmarks):
    Path("evil.py").write_text("open('ran', 'w')")
    with pytest.raises(InputError, match="adapter file"):
        play(HAND.wrap(Chain(next=Stack(benchmark="evil.py", task="1"))), [], benchmarks)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "params", "sent", "shown"),
    [
        ("flaky_tools", {"rate": 0.85}, "right", "[blocked] Temporary failure."),
        (
            "block_action",
            {"word": "right", "times": 1},
            "up right",
            "[blocked] That is not possible",
        ),
        ("block_action", {"word": "right", "times": 1}, "right right", "Row 0, column 1"),
        (
            "require_before",
            {"word": "right", "first": "up"},
            "right",
            "[blocked] This needs `up` first.",
        ),
        ("require_before", {"word": "right", "first": "up"}, "up right", "Row 0, column 1"),
        ("refuse_repeats", {"allowed": 2}, "up up up", "[blocked] You have done that already."),
        ("action_budget", {"actions": 1}, "up right", "[blocked] You are out of energy."),
        ("sticky_actions", {"rate": 0.85}, "right left", "Row 0, column 2"),
        ("truncate_observations", {"keep": 0.1}, "right", "Row 0,…"),
        ("redact_words", {"rate": 0.85}, "right", "Row ???, ??? ???"),
        ("delay_observations", {"steps": 1}, "right right", "Row 0, column 1"),
        ("drop_observations", {"rate": 0.9}, "right", "No answer."),
        ("vague_errors", {}, "jump", "Error."),
    ],
)
def test_each_library_contract_does_what_it_says(benchmarks, name, params, sent, shown):
    episode = play(LAKE.wrap(contract(name, **params)), do(*sent.split()), benchmarks, seed=3)
    assert episode.steps[-1].shown.text.startswith(shown)


def test_the_library_is_documented_and_takes_a_dropped_in_file():
    Path("components").mkdir()
    Path("components/mine.py").write_text(
        '"""Mine."""\n' + hook("filter_action", "return action").source
    )
    assert len(library()) == 12
    assert all(outline(c, name).summary.endswith(".") for name, c in library().items())


@pytest.mark.parametrize(
    ("text", "action"),
    [
        (" combine 0 1 mul ", combine(0, 1, "mul")),
        ('{"name": "stop"}', STOP),
        ("stop", STOP),
        ("combine x 'y", Action("combine", {"arguments": "x 'y"})),
    ],
)
def test_typed_actions(benchmarks, text, action):
    with benchmarks.lease("toy24") as env:
        assert parse(text, env.tools()) == action
