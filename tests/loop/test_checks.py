"""Every kind of careless component is refused. No model exists in these tests."""

import pytest

from envlab import Action, Chain, Contract, contract
from envlab.harness.game import play
from envlab.loop.checks import check
from tests.support import CROSSING, HAND, LAKE, STOP, WIN, combine, hook, stage

FLAKY = contract("flaky_tools")
CARELESS = {
    "does not compile": ("syntax", "line 2", Contract(source="x = 1\ndef filter_action(:")),
    "misspelt hook": (
        "unknown_hook",
        "mean filter_action",
        Contract(source="def filter_actions(a, s): return a"),
    ),
    "no hook": ("unknown_hook", "defines none", Contract(source="x = 1")),
    "wrong arguments": (
        "signature",
        "(action, env_state)",
        Contract(source="def filter_action(a): return a"),
    ),
    "returns nothing": ("return_type", "not None", hook("filter_action", "pass")),
    "returns text": ("return_type", "not str", hook("filter_observation", "return 'text'")),
    "wrong field": (
        "return_type",
        "wrong fields",
        hook("filter_observation", "return Observation(3)"),
    ),
    "crashes": (
        "crash",
        "line 2: AttributeError",
        hook("filter_action", "return env_state.nothing"),
    ),
    "crashes late": (
        "crash",
        "ZeroDivision",
        hook("filter_action", "1 / (3 - env_state.step_count)\nreturn action"),
    ),
    "never ends": ("limit", "time limit", hook("filter_action", "while True: pass")),
    "eats memory": ("limit", "memory", hook("filter_action", "return Blocked('x' * 10**10)")),
    "sets reward": (
        "outcome",
        "reward",
        hook("modify_transition", "response.reward = 1\nreturn response"),
    ),
    "ends the episode": (
        "outcome",
        "termination",
        hook("modify_transition", "response.truncated = True\nreturn response"),
    ),
    "replaces the verifier": (
        "outcome",
        "evaluate",
        Contract(source="def evaluate(): return True"),
    ),
    "differs by the clock": (
        "not_deterministic",
        "time",
        hook("filter_action", "import time\ntime.time()"),
    ),
    "differs by the date": (
        "not_deterministic",
        "now",
        hook("filter_action", "import datetime\ndatetime.datetime.now()"),
    ),
    "differs by entropy": (
        "not_deterministic",
        "urandom",
        hook("filter_action", "import os\nos.urandom(4)"),
    ),
    "changes nothing": ("no_effect", "changed nothing", hook("filter_action", "return action")),
    "blocks everything": (
        "blocks_everything",
        "blocked",
        hook("filter_action", "return Blocked('no')"),
    ),
    "parameter out of range": ("params", "from 0.1 to 0.85", contract("flaky_tools", rate=2)),
    "unknown parameter": ("params", "'rat'", contract("flaky_tools", rat=0.5)),
    "refused Stage action": ("stage_refused", "combine 7 7 add", stage(combine(7, 7, "add"))),
    "empty Stage": ("no_effect", "where it began", stage()),
    "circular Stage": ("no_effect", "where it began", stage(WIN[0], Action("reset"))),
    "already won": ("already_won", "win", stage(*WIN)),
    "idle in a Chain": (
        "no_effect",
        "1.1 contract",
        Chain(next=LAKE.wrap(hook("filter_action", "return action"))),
    ),
}


@pytest.mark.parametrize("kind", CARELESS)
def test_a_careless_component_is_refused(benchmarks, kind):
    code, said, component = CARELESS[kind]
    [problem] = check(HAND.wrap(component), benchmarks, wins=[WIN]).problems
    assert problem.code == code and said in problem.message


def test_a_duplicate_is_refused(benchmarks):
    stack = HAND.wrap(FLAKY)
    assert check(stack, benchmarks, tried={stack.hash}).problems[0].code == "duplicate"
    assert check(stack.wrap(FLAKY), benchmarks).problems[0].code == "duplicate"


@pytest.mark.parametrize(
    "component",
    [
        hook(
            "filter_action", "return Blocked('no') if action.kwargs.get('op') == 'div' else action"
        ),
        hook(
            "filter_action",
            "return action if action.name == 'reset' or env_state.step_count else Blocked('no')",
        ),
        hook(
            "filter_action",
            "late = 24 in env_state.current_numbers and action.name == 'reset'\n"
            "return Blocked('no') if late else action",
        ),
    ],
)
def test_a_narrow_or_strict_contract_is_not_mistaken_for_a_careless_one(benchmarks, component):
    assert check(HAND.wrap(component), benchmarks, wins=[WIN]).problems == ()


def test_the_proof_replays_through_the_stack(benchmarks):
    stack = HAND.wrap(stage(WIN[0]), FLAKY, Chain(next=LAKE))
    proof = check(stack, benchmarks, wins=[WIN + CROSSING]).proof
    assert play(stack, proof.actions, benchmarks, seed=proof.seed).outcome == "won"


def test_without_a_proof_solvability_is_unknown(benchmarks):
    report = check(
        HAND.wrap(contract("block_action", word="mul", times=11)), benchmarks, wins=[WIN]
    )
    assert (report.problems, report.proof) == ((), None)


def test_giving_the_solution_away_is_a_warning(benchmarks):
    telling = hook(
        "filter_observation", "return Observation(observation.text + ' Try combine 0 1 mul')"
    )
    [warning] = check(HAND.wrap(telling), benchmarks, wins=[WIN]).warnings
    assert warning.code == "hint" and "combine 0 1 mul" in warning.message
    assert check(HAND.wrap(stage(WIN[0]), FLAKY), benchmarks, wins=[WIN]).warnings == ()


def test_the_preview_finds_where_it_first_bites(benchmarks):
    recorded = {7: play(HAND, WIN, benchmarks), 8: play(HAND, [STOP], benchmarks)}
    report = check(HAND.wrap(contract("refuse_repeats", allowed=2)), benchmarks, recorded=recorded)
    assert report.bites == ((7, 3, "1 refuse_repeats"),)
