"""What an adapter or a policy returns, raises or prints."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from envlab import (
    About,
    Action,
    Evaluation,
    InputError,
    Observation,
    Task,
    Transition,
    play,
    roll_out,
)
from envlab.core import loading
from envlab.core.errors import BenchmarkError
from tests.support import HAND, ROOT, WIN, envlab, hook

SEEN = Observation("seen")
GUESS = (ROOT / "docs/examples/guess.py").read_text()


def returned(method, value):
    """What envlab makes of an adapter whose method returns this."""
    adapter = type("Adapter", (), {method: value if method == "about" else lambda self: value})
    return loading.call(adapter(), method)


def guessing(*changes):
    """Write the documented adapter with some of its text replaced."""
    source = GUESS
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    Path("guess.py").write_text(source)
    Path("seven.json").write_text('[{"name": "guess", "kwargs": {"number": 7}}]')
    return "play", "guess.py", "7", "--actions", "seven.json", "--json"


@pytest.mark.parametrize(
    ("method", "given", "expected"),
    [
        ("evaluate", Evaluation(np.True_, np.float32(0.5)), Evaluation(True, 0.5)),
        ("evaluate", Evaluation(True, None, None), Evaluation(True, 1.0)),
        ("evaluate", Evaluation(0, 0), Evaluation(False, 0.0)),
        ("step", Transition(SEEN, None, np.bool_(1), None), Transition(SEEN, 0.0, True)),
        ("observe", Observation(np.str_("a"), None), Observation("a")),
        ("observe", Observation("a", {"v": np.arange(2)}), Observation("a", {"v": [0, 1]})),
        ("get_env_state", {np.int64(1): [np.float64(2)]}, {1: [2.0]}),
        ("admissible", (Action("go", {"n": np.int8(1)}),), [Action("go", {"n": 1})]),
        ("solution", None, None),
    ],
)
def test_numpy_values_and_null_fields_are_ordinary(method, given, expected):
    assert repr(returned(method, given)) == repr(expected)


@pytest.mark.parametrize(
    ("method", "given", "said"),
    [
        ("evaluate", Evaluation("False", 0), "success must be bool, not str 'False'"),
        ("evaluate", Evaluation(0.5, 0.5), "success must be bool"),
        ("evaluate", Evaluation(True, float("nan")), "score must be a finite number"),
        ("evaluate", True, "must be Evaluation"),
        ("step", Transition("text"), "observation must be Observation"),
        ("step", Transition(SEEN, terminated="no"), "terminated must be bool"),
        ("reset", Observation(None), "text must be str, not None"),
        ("reset", Observation("a", {"v": object()}), "not plain data"),
        ("admissible", ["left"], r"\[0\] must be Action"),
        ("tasks", [Task(1, "train", False)], r"\[0\].id must be str"),
        ("tasks", [Task("a", "train", False), Task("a", "test", True)], "'a' to 2 tasks"),
        ("about", About("", max_steps=0), "at least 1"),
    ],
)
def test_a_wrong_value_is_the_benchmarks_error_and_is_named(method, given, said):
    with pytest.raises(BenchmarkError, match=said):
        returned(method, given)


@pytest.mark.parametrize("runtime", ["inline", "worker"])
def test_what_an_adapter_prints_stays_out_of_json(runtime):
    noise = "import os\nprint('loaded')\nos.system('echo child')\n\n\nclass Guess"
    command = guessing("class Guess", noise, "won = self.eval", "print(1); won = self.eval")
    assert envlab(*command, f"--set=runtime={runtime}")["outcome"] == "won"


@pytest.mark.parametrize("runtime", ["inline", "worker"])
def test_an_adapter_that_exits_makes_an_error_episode(runtime):
    command = guessing("won = self.evaluate().success", "raise SystemExit(0)")
    result = envlab(*command, f"--set=runtime={runtime}", code=1)
    assert result["outcome"] == "error" and "SystemExit" in json.dumps(result)


def test_a_failure_to_close_costs_no_result():
    closing = "    def close(self):\n        raise OSError('gone')\n\n    def tools"
    assert envlab(*guessing("    def tools", closing))["outcome"] == "won"


def test_a_policys_numpy_arguments_in_any_order_are_the_same_action():
    def policy(turn):
        action = WIN[len(turn.history)]
        return Action(action.name, {k: np.array(v)[()] for k, v in reversed(action.kwargs.items())})

    [episode] = roll_out(HAND, policy=policy)
    assert episode.outcome == "won" and repr(episode.sent) == repr(WIN)


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (lambda turn: "stop", "must be Action, not str"),
        (lambda turn: Action("stop", {"x": {1}}), "JSON values"),
        (lambda turn: sys.exit(3), "SystemExit: 3"),
    ],
)
def test_a_policys_wrong_answer_is_the_models_error(policy, said):
    [episode] = roll_out(HAND, policy=policy)
    assert (episode.outcome, episode.error_source) == ("error", "model") and said in episode.error


def test_a_wrong_action_from_a_program_is_bad_input():
    with pytest.raises(InputError, match="must be Action"):
        play(HAND, ["stop"])


def test_an_episode_past_its_limit_is_an_error(monkeypatch):
    monkeypatch.setattr("envlab.harness.game.MAX_EPISODE", 10**6)
    long = hook("filter_observation", "return Observation('x' * 200_000)")
    episode = play(HAND.wrap(long), WIN)
    assert (episode.outcome, len(episode.steps)) == ("error", 3) and "over 1 MB" in episode.error
