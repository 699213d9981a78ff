"""Upstream EnvHarness's files and rule classes, read by `--stack` and `envlab import`."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from envlab import Action, Contract, InputError
from envlab.exchange import checkpoint, importing
from envlab.exchange.toy24 import deal
from envlab.harness.game import play
from envlab.loop.checks import check
from envlab.service.client import Client
from envlab.store.database import Database
from envlab.tui.app import Lab
from tests.needs import need_data
from tests.pilot import User
from tests.support import HAND, STOP, WIN, combine, envlab, lake_session, query

GAME = "train/put-Mug-1/trial_1"
NO_DIVISION = """class _Rules(Rules):
    def filter_action(self, action, env_state):
        return Blocked(reason="später") if action.kwargs.get("op") == "div" else action"""
LINE = {
    "game_file": f"/data/json_2.1.1/{GAME}/game.tw-pddl",
    "rules_code": NO_DIVISION,
    "in_env_actions": [{"name": "do", "kwargs": {"text": "look"}}],
}
SKILL = {"title": "Look", "description": "When lost", "content": "Look first.", "embedding": [0.5]}
TRACE = {
    "episode_id": "a1",
    "task_id": "night",
    "rollout_seed": 3,
    "kind": "baseline",
    "candidate": {"rules_code": "", "in_env_actions": []},
    "success": False,
    "steps": [
        {
            "raw_action": vars(WIN[0]),
            "filtered_action": vars(STOP),
            "raw_observation": {"text": "made"},
            "filtered_observation": {"text": "[b]shown"},
            "terminated": True,
            "policy_raw_response": "I multiply.",
        }
    ],
}


def saved(*codes, actions=(), benchmark="toy24", **state):
    """A checkpoint."""
    setup = {"type": "setup", "state": {"actions": [vars(action) for action in actions]}}
    rules = [{"type": "rules", "state": {"rules_code": code}} for code in codes]
    state = state or {"reset_seed": 0, "reset_options": {"numbers": [1, 2, 3, 4]}}
    return {
        "schema_version": 1,
        "env": {"type": benchmark, "state": state},
        "harnesses": [setup, *rules],
    }


def lines(*records, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(name)


def imported(path, db="s.duckdb", **options):
    with closing(Database(Path(db), create=True)) as session:
        return importing.save(session, importing.read(path, **options))


def rules(body):
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    return HAND.wrap(Contract(source=f"class _Rules(Rules):\n{indented}"))


@pytest.mark.parametrize("name", ["win", "lose"])
def test_three_hooks_plays_as_upstream_does(name):
    folder = need_data("upstream")
    wanted = json.loads((folder / "three_hooks.expected.json").read_text())["episodes"][name]
    Path("a.json").write_text(json.dumps([step["action"] for step in wanted["steps"]]))
    got = envlab("play", "--stack", folder / "three_hooks.json", "--actions", "a.json", "--json")
    assert got["outcome"] == ("won" if wanted["final_success"] else "lost")
    assert got["start"] == wanted["initial_observation"]
    for ours, theirs in zip(got["steps"], wanted["steps"], strict=True):
        assert all(ours[key] == theirs[key] for key in ("blocked", "reward", "terminated"))
        assert ours["observation"]["data"].items() <= theirs["observation"]["data"].items()
        if ours["blocked"]:
            assert ours["observation"]["text"] == theirs["observation"]["text"]


def test_the_samples_that_cannot_be_played_are_refused():
    folder = need_data("upstream")
    assert "Give the numbers" in envlab("play", "--stack", folder / "seed_only.json", code=2)
    assert "line 1" in envlab("import", folder / "syntax_error.json", code=2)
    assert not Path("sessions").exists()
    assert importing.read_stack(folder / "seed_only.json", "6,6,4,4").task == "4,4,6,6"


def test_the_sample_traces_and_skills_come_in_once():
    folder = need_data("upstream")
    for known in (0, 1):
        assert imported(folder / "traces.jsonl")["known"] == 24 * known
        assert imported(folder / "skill_bank.jsonl")["known"] == 2 * known
    sql = """SELECT (SELECT histogram(outcome) FROM episodes WHERE benchmark = 'toy24') AS outcomes,
                    (SELECT count(blocked) FROM steps) AS blocked,
                    (SELECT count(*) FROM skills) AS skills"""
    outcomes = {"won": 8, "lost": 10, "error": 6}
    assert query(Path("s.duckdb"), sql) == [{"outcomes": outcomes, "blocked": 3, "skills": 2}]


def test_rules_keep_memory_and_call_their_bases(benchmarks):
    source = '''from envharness import (
    Observation, Rules,
)
class Counting(Rules):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.seen = 0
    def modify_transition(self, action, raw_response, env_state):
        env_state.extras = {"steps": env_state.extras.get("steps", 0) + 1}
        return super().modify_transition(action, raw_response, env_state)
class _Rules(Counting):
    """größer"""
    def __init__(me, inner=None):
        sign = "é"; super(
            _Rules, me).__init__(inner=inner)
    @staticmethod
    def twice(n):
        return 2 * n
    def filter_observation(self, obs, env_state):
        self.seen += 1
        if self.seen > 3:
            raise ValueError("enough")
        steps = _Rules.twice(env_state.extras.get("steps", 0))
        return super().filter_observation(Observation(f"{self.twice(self.seen)} {steps}"), 0)
'''
    for text in (source, source.replace("\n", "\r\n")):
        episode = play(HAND.wrap(Contract(source=text)), WIN, benchmarks)
        assert [step.shown.text for step in episode.steps[:2]] == ["4 2", "6 4"]
        assert "line 22: ValueError: enough" in episode.error


def test_a_filter_cannot_lose_the_reason_for_a_block(benchmarks):
    stack = rules(
        "def filter_action(self, a, s): return Blocked(reason='no')\n"
        "def filter_observation(self, o, s): return Observation(text='dark')"
    )
    assert play(stack, [STOP], benchmarks).steps[0].shown.text == "[blocked] no\n\ndark"


ON_ACTION = "def filter_action(self, action, state):\n    {}\n    return action"
PASSING = ON_ACTION.format("pass")


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        (f"{PASSING}\ndef evaluate(self): return True", "outcome", "line 5: a Contract cannot"),
        ("def reset(self, seed): return super().reset(seed)", "outcome", "replace reset()"),
        (ON_ACTION.format("self.inner.state.success = True"), "outcome", "line 3: self.inner"),
        (ON_ACTION.format("state.success = True"), "outcome", "env_state.success"),
        (ON_ACTION.format("state.current_numbers.append(24)"), "outcome", "current_numbers"),
        (ON_ACTION.format("getattr(self, 'inner').evaluate()"), "crash", "evaluate"),
        (ON_ACTION.format("open('escaped', 'w')"), "crash", "line 3"),
        (f"{PASSING}\ndef setup_initial_state(self, s): pass", "unknown_hook", "setup_initial"),
        ("def filter_observations(self, o, s): pass", "unknown_hook", "mean filter_observation"),
        ("def filter_action(self, action): pass", "signature", "(self, action, env_state)"),
        ("pass", "unknown_hook", "defines none"),
        (
            "def modify_transition(self, a, r, s): return EnvResponse(r.observation, 1.0, True)",
            "outcome",
            "reward",
        ),
    ],
)
def test_rules_that_reach_too_far_or_never_run_are_named(benchmarks, body, code, said):
    [problem] = check(rules(body), benchmarks, wins=[WIN]).problems
    assert problem.code == code and said in problem.message
    episode = play(rules(body), [WIN[0], STOP], benchmarks)
    assert (episode.outcome, episode.error_code) == ("error", code)
    assert not Path("escaped").exists()


def test_numbers_keep_their_positions(benchmarks):
    stack = checkpoint.read(saved(reset_options={"numbers": [8, 3, 8, 3]}))
    assert stack.task == "3,3,8,8"
    assert play(stack, [], benchmarks).start.shown.data["numbers"] == [8, 3, 8, 3]


LIVE = {
    "initial_numbers": [3, 7, 3, 8],
    "history": ["3.0 add 7.0 = 10.0", "reset", "3.0 div 8.0 = 0.375"],
    "current_numbers": [3.0, 7.0, 0.375],  # so it was the second 3
    "extras": {"seen": 5},
}


def test_a_live_save_goes_on_where_it_was_with_its_memory(benchmarks):
    code = """class _Rules(Rules):
    def filter_observation(self, obs, env_state):
        return Observation(text=str(env_state.extras), data=obs.data)"""
    stack = checkpoint.read(saved(code, actions=[combine(0, 1, "add")], **LIVE))
    assert stack.components[0].actions[1:] == (Action("reset"), combine(2, 3, "div"))
    start = play(stack, [], benchmarks).start.shown
    assert (start.text, start.data["numbers"]) == ("{'seen': 5}", LIVE["current_numbers"])


@pytest.mark.parametrize(
    ("benchmark", "options", "task"),
    [
        ("alfworld", {"task_id": f"C:\\alf\\{GAME}\\game.tw-pddl"}, GAME),
        ("swebench", {"instance_id": "a__b-1", "task_id": "label"}, "a__b-1"),
        ("webarena", {"task_id": 0}, "0"),
        ("webarena", {"task_id": "label"}, "5"),
    ],
)
def test_a_checkpoint_names_its_task(benchmark, options, task):
    record = saved(benchmark=benchmark, reset_seed=817, reset_options=options)
    assert checkpoint.read(record).task == task


@pytest.mark.parametrize(
    ("record", "said"),
    [
        (saved(reset_seed=1), "Give the numbers"),
        (saved("class _Rules(Rules)", reset_seed=1), "rules, line 1"),
        (saved("x = 1\nclass _Rules(Rules)"), "rules, line 2"),
        (saved(benchmark="alfworld", reset_options={"task_id": "label"}), "Give the task"),
        (saved(reset_options={"numbers": [1, 2, 3, 4], "target": 10}), "only the target 24"),
        (saved(reset_options={"numbers": [1, 2, 3]}), "at least 4"),
        (saved(**LIVE, stopped=True), "after its end"),
        (saved(**{**LIVE, "current_numbers": [24]}), "does not lead"),
        (saved(**{**LIVE, "history": ["3.0 pow 3.0 = 27.0"]}), "3.0 pow"),
        (saved("x = 1\n\0"), "rules, line 2"),
        ({**saved(), "schema_version": 2}, "schema_version"),
        ({**saved(), "harnesses": [{"type": "link"}]}, "not 'link'"),
        ({**saved(), "harnesses": [{"type": "rules", "state": {"code": ""}}]}, "rules_code"),
        ({**LINE, "game_file": "game.tw-pddl"}, "SPLIT/TASK/TRIAL"),
        ({**LINE, "in_env_actions": [{"name": "do", "args": {}}]}, "args"),
        ({**TRACE, "steps": [{}]}, "raw_action"),
        ({**SKILL, "content": " "}, "have a text"),
        ({"hello": 1}, "no stack, checkpoint"),
        ([SKILL], "JSON object"),
    ],
)
def test_a_bad_line_is_named_and_nothing_comes_in(record, said):
    with pytest.raises(InputError, match=f"in.jsonl, line 2: .*{said}"):
        imported(lines(SKILL, record))
    assert query(Path("s.duckdb"), "FROM skills") == []


def test_a_corpus_comes_in_with_its_dead_hooks_named():
    dead = "class _Rules(Rules):\n    def setup_initial_state(self, env_state): pass"
    other = {"game_file": "train/a/b/game.tw-pddl", "rules_code": dead}
    result = envlab("import", lines(LINE, other), "--json")
    [problem] = result["problems"]
    assert result["stacks"] == 2 and result["db"] == "sessions/in.duckdb"
    assert "line 2" in problem["message"] and "setup_initial_state" in problem["message"]
    stack = importing.read_stack(Path("in.jsonl"), GAME)
    assert [component.kind for component in stack.components] == ["stage", "contract"]
    with pytest.raises(InputError, match="several stacks"):
        importing.read_stack(Path("in.jsonl"))


def test_a_file_runs_nothing_on_the_host():
    Path("evil.py").write_text(escape := "open('escaped', 'w')")
    record = saved(f"{escape}\n{NO_DIVISION}", benchmark="evil.py", reset_options={"task_id": "1"})
    envlab("import", lines(record), "--db", "s.duckdb")
    assert "name it on the command line" in envlab("play", "--stack", "in.jsonl", code=2)
    [row] = query(Path("s.duckdb"), "SELECT value FROM meta WHERE key = 'recipe'")
    assert row["value"]["benchmark"]["adapter"] is None and not Path("escaped").exists()


def test_traces_that_do_not_show_their_benchmark_need_its_name():
    path = lines({**TRACE, "steps": []})
    with pytest.raises(InputError, match="--benchmark"):
        importing.read(path)
    assert importing.read(path, "taxi").benchmarks == ["taxi"]


def test_imported_episodes_do_not_count_as_a_sessions_own():
    with lake_session("tasks.limit=1") as session:
        importing.save(session.db, importing.read(lines(TRACE)))
        session.run()
        sql = "SELECT purpose, policy, iteration FROM episodes WHERE benchmark = 'toy24'"
        assert session.db.rows(sql) == [
            {"purpose": "manual", "policy": "imported", "iteration": None}
        ]
        assert "in use by another" in envlab("import", "in.jsonl", "--db", session.path, code=2)


async def test_a_new_session_can_be_browsed_without_a_model():
    envlab("import", lines(TRACE, SKILL, saved()), "--db", "s.duckdb")
    assert query(Path("s.duckdb"), "SELECT arm, applies FROM skills") == [
        {"arm": "imported", "applies": "When lost"}
    ]
    assert query(Path("s.duckdb"), f"FROM stacks WHERE hash = '{deal([1, 2, 3, 4]).hash}'")
    with closing(Client(Path("s.duckdb"))) as client:
        client.connect()
        async with Lab(client).run_test(size=(100, 30)) as pilot:
            user = User(pilot)
            await user.sees("not loaded")
            await user.press("5", "seed-3")
            await user.press("enter", "do not hold the first observation")
            await user.press("down", "[b]shown")
