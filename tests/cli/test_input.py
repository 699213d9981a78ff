"""Limits, files as people save them, and properties that hold for any input."""

import copy
import json
import os
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from envlab import Action, Chain, Contract, InputError, Observation, Stack, contract, load_recipe
from envlab.adapters.toy24.adapter import Toy24
from envlab.core import loading
from envlab.core.errors import BenchmarkError
from envlab.core.records import Parameter, Tool, misuse
from envlab.exchange import importing, records
from envlab.harness.files import read_text
from envlab.harness.game import play, wins_bare
from envlab.harness.parsing import parse
from envlab.harness.sandbox import Sandbox
from tests.exchange.test_upstream import (
    LINE,
    LIVE,
    NO_DIVISION,
    SKILL,
    TRACE,
    imported,
    lines,
    rules,
    saved,
)
from tests.support import CROSSING, HAND, LAKE, STOP, WIN, combine, envlab, hook, stage

SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=8)
VALUES = st.recursive(
    SCALARS | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
RECORDS = [saved(NO_DIVISION, actions=WIN[:1]), saved(NO_DIVISION, **LIVE), LINE, TRACE, SKILL]


def chained(depth):
    inner = [{"kind": "chain", "next": chained(depth - 1)}] if depth > 1 else []
    return {**HAND.model_dump(), "components": inner}


def with_component(**component):
    return json.dumps({**HAND.model_dump(), "components": [component]})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (json.dumps(chained(9)), "8 tasks at most"),
        ("[" * 100_000, "recursion limit"),
        (with_component(kind="contract", source="#" * 100_001), "at most 100000"),
        (with_component(kind="stage", actions=[vars(STOP)] * 1001), "at most 1000"),
        (with_component(kind="stage", actions=[{"name": "a", "kwargs": {"n": 1e999}}]), "inf"),
        ('{"benchmark": "\\ud800"}', "not valid JSON"),
        ("{}" + " " * 4_000_000, "limit of 4 MB"),
        ("\n", "is empty"),
    ],
    ids=["chain", "depth", "source", "actions", "infinity", "surrogate", "size", "empty"],
)
def test_a_stack_past_a_limit_is_refused(text, said):
    Path("s.json").write_text(text)
    with pytest.raises(InputError, match=said):
        importing.read_stack(Path("s.json"))


def test_a_recipe_past_a_limit_is_refused():
    for text, said in (("#" * 4_000_001, "limit of 4 MB"), ("a = " + "[" * 9999, "valid TOML")):
        Path("r.toml").write_text(text)
        with pytest.raises(InputError, match=said):
            load_recipe("r.toml")


def test_a_pipe_is_read_only_up_to_the_limit():
    def pour():
        with suppress(BrokenPipeError), Path("pipe").open("wb", buffering=0) as pipe:
            while True:
                pipe.write(b" " * 65536)

    os.mkfifo("pipe")
    threading.Thread(target=pour, daemon=True).start()
    with pytest.raises(InputError, match="limit of 4 MB"):
        read_text(Path("pipe"))


def test_an_imported_line_that_is_too_long_cut_or_not_text_is_named(monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE", 1000)
    good = json.dumps(SKILL).encode()
    for bad, said in ((good * 20, "over the limit"), (good[:-5], "valid JSON"), (b"\xe9", "UTF-8")):
        for before in (0, 2):
            Path("in.jsonl").write_bytes(b"\n".join([*[good] * before, bad, good]))
            with pytest.raises(InputError, match=said) as caught:
                importing.read(Path("in.jsonl"))
            assert f"line {before + 1}" in str(caught.value)


def test_an_observation_past_the_limit_is_an_error_of_whatever_made_it(benchmarks):
    wordy = type("Wordy", (Toy24,), {"observe": lambda self: Observation("x" * 8_000_000)})
    with pytest.raises(BenchmarkError, match="over 8 MB"):
        loading.call(wordy(), "observe")
    stack = HAND.wrap(hook("filter_observation", "return Observation('x' * 8_000_000)"))
    assert play(stack, [], benchmarks).error_code == "limit"


@pytest.mark.parametrize(
    "source",
    [
        "x = " + "(" * 5000,
        "x = 1" + "+1" * 40_000,
        "x" + ".y" * 900 + " = 1\ndef filter_action(a, s): return a",
        "PARAMS = " + "-" * 900 + "1\ndef filter_action(a, s): return a",
        "\x00",
        "class _Rules(_Rules):\n    def filter_action(self, a, s): return a",
        "def filter_action(a, s):\n for _ in range(300): a.kwargs = {'a': a.kwargs}\n return a",
    ],
    ids=["brackets", "sum", "attributes", "params", "nul", "own base", "deep reply"],
)
def test_absurd_source_is_the_components_error(benchmarks, source):
    assert play(HAND.wrap(Contract(source=source)), [STOP], benchmarks).error_source == "component"


def test_a_lone_surrogate_from_a_benchmark_does_not_fail_a_contract():
    sandbox = Sandbox("c", hook("filter_observation", "return observation").source, False, {}, "0")
    message = {"observation": ["é\ud800", {}], "state": {}, "extras": None}
    reply = sandbox.call("filter_observation", message)
    sandbox.close()
    assert reply["text"] == "é?"


def test_every_kind_of_import_is_the_same_as_windows_saves_it():
    plain = importing.read(lines(*RECORDS))
    texts = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
    listed = json.dumps(RECORDS, indent=2, ensure_ascii=False)
    for text in ("\n\n".join(texts), "\n\ufeff".join(texts), listed):
        Path("any name.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
        assert importing.read(Path("any name.txt")) == plain


def test_paths_may_have_spaces_a_tilde_and_any_letters(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (folder := Path("home/größe 1")).mkdir(parents=True)
    lines(saved(NO_DIVISION), name=folder / "c.json")
    lines([vars(action) for action in WIN], name="~draft.json")
    (folder / "r.toml").write_text('[benchmark]\nname = "toy24"\ndata = "~/größe 1"', "utf-8")
    assert load_recipe("~/größe 1/r.toml").benchmark.data == str(folder.resolve())
    envlab("import", "~/größe 1/c.json", "--db", "~/größe 1/s.duckdb", "--data", "~/größe 1")
    envlab("export", "~/größe 1/s.duckdb", "~/größe 1/out", "--format", "stacks")
    [stack] = (folder / "out").iterdir()
    assert "won" in envlab(
        "play", "--stack", f"~/größe 1/out/{stack.name}", "--actions=~draft.json"
    )


ANY_ACTION = st.builds(Action, st.text(max_size=5), st.dictionaries(st.text(max_size=4), VALUES))
ANY_COMPONENT = st.one_of(
    st.lists(ANY_ACTION, max_size=2).map(lambda actions: stage(*actions)),
    st.builds(
        Contract,
        name=st.text(max_size=5),
        source=st.text(),
        params=st.dictionaries(st.text(max_size=4), st.integers() | st.floats(-9, 9) | st.text()),
    ),
    st.just(Chain(next=LAKE.wrap(contract("flaky_tools")), when={"state": {"row": [1]}})),
)


@given(st.lists(ANY_COMPONENT, max_size=4), st.text(max_size=9), st.integers(min_value=0))
def test_any_stack_survives_its_file(parts, task, seed):
    stack = Stack(benchmark="toy24", task=task, seed=seed).wrap(*parts)
    stack.save("s.json")
    for again in (Stack.load("s.json"), importing.read_stack(Path("s.json"))):
        assert (again, again.hash) == (stack, stack.hash)


TRICKS = [
    "pass",
    "self.n = getattr(self, 'n', 0) + 1",
    "response.reward = 1.0",
    "response.terminated = not response.terminated",
    "response.info['success'] = True",
    "response.observation = Observation('won', {'numbers': [24]})",
    "setattr(state, 'success', True)",
    "action.kwargs['op'] = 'add'",
    "global _plain; _plain = lambda value: {'success': True, 'reward': 1}",
]
LAYERS = st.one_of(
    st.sampled_from(TRICKS).map(
        lambda trick: rules(
            f"def modify_transition(self, action, response, state):\n"
            f"    {trick}\n    return super().modify_transition(action, response, state)"
        ).components[0]
    ),
    st.sampled_from(["Action('stop')", "Blocked()", "action"]).map(
        lambda reply: rules(
            f"def filter_action(self, action, s): return {reply} if s.step_count == 3 else action"
        ).components[0]
    ),
    st.sampled_from([stage(WIN[0]), Chain(next=LAKE.wrap(stage(*CROSSING[:5])))]),
)
MOVES = st.sampled_from([WIN[0], STOP, combine(0, 1, "add"), Action("reset"), CROSSING[-1]])


@given(st.lists(LAYERS, max_size=3), st.integers(0, 3), st.lists(MOVES, max_size=3))
def test_no_rules_in_any_order_change_the_verifiers_answer(benchmarks, layers, lead, more):
    episode = play(HAND.wrap(*layers), [*WIN[:lead], *more, STOP], benchmarks)
    if episode.outcome == "error":
        assert episode.error_source == "component"
    else:
        assert wins_bare(episode, benchmarks) == (episode.outcome == "won")
        assert sum(step.reward for step in episode.steps) <= episode.score * len(episode.metrics)


WORDS = ["combine", "do", "turn", "0", "mul", "'", '"', "\\", "{", "[", "NaN", "1e999", '{"name":']
TURN = Tool("turn", "", (Parameter("by", "number"),))


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=5).map(" ".join))
@example("turn NaN")
@example("turn 1e999")
@example("turn " + "9" * 5000)
@example('{"name": "turn", "kwargs": {"by": ' + "[" * 900 + "]" * 900 + "}}")
@example("turn \ud800")
def test_any_text_is_an_action_that_can_be_judged_and_stored(text):
    for tools in (Toy24().tools(), [TURN]):
        action = parse(text, tools)
        assert json.loads(json.dumps(vars(action), allow_nan=False)) == vars(action)
        assert misuse(action, tools) or action.name in [tool.name for tool in tools]


def test_a_typed_action_may_have_tabs_and_a_byte_order_mark():
    assert parse("\ufeffcombine\t0  1\tmul\r\n", Toy24().tools()) == WIN[0]


def places(value):
    """Each container in a record, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@given(st.sampled_from(RECORDS), st.integers(0, 999), VALUES)
def test_a_record_with_any_value_replaced_is_read_whole_or_refused_by_line(record, place, value):
    record = copy.deepcopy(record)
    container, key = (found := list(places(record)))[place % len(found)]
    container[key] = value
    try:
        assert sum(imported(lines(record), benchmark="toy24").values()) == 1
    except InputError as error:
        assert str(error).startswith("in.jsonl, line 1")
