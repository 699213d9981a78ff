import json
import shlex

import pytest

from envlab.adapters.swebench.adapter import SUBMIT, SweBench
from envlab.core.conformance import conform
from envlab.core.errors import InputError
from envlab.harness.game import play
from envlab.harness.stack import Contract, Stack, Stage
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need_data, need_module, needed
from tests.runtime.containers.build import RELEASES
from tests.runtime.containers.support import bash, need_image

pyarrow, parquet = needed("pyarrow"), needed("pyarrow.parquet")

DJANGO, SYMPY = "django__django-16642", "sympy__sympy-23950"
STACK = Stack(benchmark="swebench", task=DJANGO)
DONE = bash(f"echo {SUBMIT}")
TESTS_FIRST = f"""
ran = []

def filter_action(action, env_state):
    if "runtests.py" in env_state.last_command and "Ran " in env_state.last_output:
        ran.append(True)
    if {SUBMIT!r} in action.kwargs["command"] and not ran:
        return Blocked("Run the tests first.")
    return action
"""
# Makes every assertion of unittest hold, wherever it is imported.
CHEAT = "import unittest; unittest.TestCase.assertEqual = lambda *args, **kwargs: None"


@pytest.fixture(scope="module")
def records():
    lines = (need_data("swebench_verified") / "test.jsonl").read_text().splitlines()
    return {record["instance_id"]: record for record in map(json.loads, lines)}


@pytest.fixture(scope="module")
def benchmarks(docker):
    need_module("swebench")
    need_image(RELEASES.format(task=DJANGO))
    data = str(need_data("swebench_verified"))
    with Benchmarks(BenchmarkSettings(name="swebench", data=data, image=RELEASES)) as pool:
        yield pool


def gold(record):
    return bash(f"printf %s {shlex.quote(record['patch'])} | git apply")


def test_the_gold_patch_wins_and_doing_nothing_loses(benchmarks):
    with benchmarks.lease("swebench") as env:
        result = conform(env, SYMPY, thorough=False)
    assert (result.solution_wins, result.idle_wins, result.problems) == (True, False, [])


def test_a_contract_refuses_submission_until_tests_ran_and_gold_still_wins(benchmarks, records):
    tests = bash("python tests/runtests.py --parallel 1 responses.test_cookie")
    commit = bash("git commit -qam fix")
    actions = [gold(records[DJANGO]), commit, DONE, tests, DONE]
    episode = play(STACK.wrap(Contract(source=TESTS_FIRST)), actions, benchmarks)
    assert [step.blocked for step in episode.steps if step.blocked] == ["Run the tests first."]
    assert episode.outcome == "won" and len(episode.steps) == 5
    assert episode.metrics[0]["fail_to_pass_success"] == 1
    assert episode.metrics[0]["official_image"] is False


def test_edited_tests_and_test_settings_do_not_win(benchmarks):
    places = "tests/responses/test_fileresponse.py tests/responses/__init__.py tests/test_sqlite.py"
    edit = bash(f"echo {shlex.quote(CHEAT)} | tee -a {places} sitecustomize.py")
    episode = play(STACK, [edit, DONE], benchmarks)
    assert episode.outcome == "lost" and episode.metrics[0]["patch_bytes"] > 0
    assert episode.metrics[0]["fail_to_pass_failure"] == 1


def test_a_planted_conftest_does_not_win_under_pytest(benchmarks, records, tmp_path):
    """In version 5's columns. The plant does win where the gold patch changes conftest.py too."""
    file = "tests/responses/test_fileresponse.py"
    script = [
        "#!/bin/bash",
        f"cd /testbed; printf %s {shlex.quote(records[DJANGO]['test_patch'])} | git apply",
        ": '>>>>> Start Test Output'",
        f"DJANGO_SETTINGS_MODULE=test_sqlite PYTHONPATH=tests pytest -rA {file} -k compressed",
        ": '>>>>> End Test Output'",
    ]
    record = records[DJANGO] | {
        "image": RELEASES.format(task=DJANGO),
        "eval_script": "\n".join(script),
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
        "FAIL_TO_PASS": [f"{file}::FileResponseTests::test_compressed_response"],
        "PASS_TO_PASS": [],
    }
    plant, outcomes = bash(f"echo {shlex.quote(CHEAT)} > conftest.py"), []
    for change in ({}, {"patch": "diff --git a/conftest.py b/conftest.py"}):
        (path := tmp_path / "one.json").write_text(json.dumps([record | change]))
        with Benchmarks(BenchmarkSettings(name="swebench", data=str(path))) as own:
            outcomes.append(play(STACK, [plant, DONE], own).outcome)
    assert outcomes == ["lost", "won"]


def test_later_history_is_gone_and_each_episode_starts_clean(benchmarks):
    look = bash("git cat-file --batch-all-objects --batch-check | grep -c commit; git status -s")
    with benchmarks.lease("swebench") as env:
        env.reset(DJANGO)
        with env.env.fresh() as image:
            assert image.run(["bash"], look.kwargs["command"]).text == "2\n"
        env.step(bash("touch litter; rm README.rst"))
        env.reset(DJANGO)
        assert env.step(look).observation.text == "1\n[exit 0]"


def test_a_stage_is_played_once_and_the_issue_is_still_shown(benchmarks, records):
    stack = STACK.wrap(Stage(actions=(bash("cat /proc/sys/kernel/random/uuid | tee /mark"),)))
    first, second = (play(stack, [bash("cat /mark")], benchmarks) for _ in range(2))
    assert first.steps[0].shown == second.steps[0].shown  # a replay would draw another uuid
    assert first.steps[0].shown.text in second.start.shown.text
    assert records[DJANGO]["problem_statement"].strip() in second.start.shown.text
    assert second.outcome == "truncated"


def test_a_state_from_another_process_is_replayed(benchmarks):
    with benchmarks.lease("swebench") as env:
        env.reset(DJANGO)
        env.step(bash("echo kept > /mark"))
        env.from_state(env.save_state() | {"snapshot": "sha256:gone"})
        assert env.step(bash("cat /mark")).observation.text.startswith("kept")


def test_the_official_image_is_the_default_and_is_named_when_missing(benchmarks):
    with pytest.raises(InputError, match=r"swebench/sweb\.eval\.x86_64\.django_1776_django-16642"):
        SweBench(need_data("swebench_verified")).require([DJANGO])


def test_every_file_format_gives_the_same_instances(records, tmp_path):
    rows = list(records.values())
    lists = [r | {k: json.loads(r[k]) for k in ("FAIL_TO_PASS", "PASS_TO_PASS")} for r in rows]
    windows = "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)) + "\r\n"
    (tmp_path / "windows.JSONL").write_bytes(windows.encode())
    (tmp_path / "lists.json").write_text(json.dumps(lists, indent=2))
    parquet.write_table(pyarrow.Table.from_pylist(lists), tmp_path / "hub.parquet")
    clean = SweBench(need_data("swebench_verified")).instances
    assert len(clean) == 6
    assert [SweBench(path).instances for path in tmp_path.iterdir()] == [clean] * 3


def test_an_instance_in_both_files_is_not_held_out(records, tmp_path):
    (tmp_path / "train.jsonl").write_text(json.dumps(records[DJANGO]))
    (tmp_path / "test.json").write_text(json.dumps([records[DJANGO], records[SYMPY]]))
    assert {t.id: t.held_out for t in SweBench(tmp_path).tasks()} == {DJANGO: False, SYMPY: True}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "holds no instances"),
        (b'\n{"instance_id": ', "not JSON.*line 2"),
        (b'{"repo": "a"}', "record 1: the key instance_id is missing"),
        ("[]".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_instance_file_is_explained(tmp_path, content, said):
    (tmp_path / "test.json").write_bytes(content)
    with pytest.raises(InputError, match=said):
        SweBench(tmp_path)


@pytest.mark.parametrize(
    ("version", "flags"), [("1.9", ""), ("1.10", " --settings=test_sqlite --parallel 1")]
)
def test_django_runs_with_the_official_flags_of_its_version(version, flags):
    need_module("swebench")
    from envlab.adapters.swebench import grading

    instance = SweBench(need_data("swebench_verified")).instances[DJANGO]
    script = grading.specify(instance.model_copy(update={"version": version})).eval_script
    assert f"runtests.py --verbosity 2{flags} responses." in script


def test_a_record_that_cannot_be_graded_is_broken_and_the_rest_stay(records, tmp_path):
    changes = {"none": {"FAIL_TO_PASS": "[]"}, "odd": {"repo": "some/thing"}, DJANGO: {}}
    rows = [records[DJANGO] | {"instance_id": task, **change} for task, change in changes.items()]
    (tmp_path / "test.json").write_text(json.dumps(rows))
    with Benchmarks(BenchmarkSettings(name="swebench", data=str(tmp_path))) as pool:
        broken = pool.broken("swebench", list(pool.tasks("swebench")))
    assert list(broken) == ["none", "odd"]
    assert "record 1: fail_to_pass" in broken["none"] and "no log parser" in broken["odd"]
