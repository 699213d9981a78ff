"""What the real benchmarks say of a task: its fingerprint, and the state that a rule reads."""

import json
import shutil
from pathlib import Path

import pytest

from envlab import Action, Contract, Stack
from envlab.harness.game import play
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need_data, need_module

FOLDERS = {"swebench": "swebench_verified"}
UPSTREAM = {
    "alfworld": "goal_text obs_text admissible_commands inventory won done score max_score "
    "last_action_was_effective repetition_count last_obs_for_repeat",
    "swebench": "instance_id repo base_commit problem_statement hints_text last_command "
    "last_output last_returncode submitted submitted_patch",
    "spreadsheetbench": "task_id instruction instruction_type answer_position answer_sheet "
    "input_path output_path spreadsheet_preview last_code last_output last_returncode submitted",
    "officeqa": "task_id question difficulty source_files doc_paths docs_root doc_line_count "
    "last_tool last_args last_output answered final_answer",
}


def opened(name, data=None):
    if name != "officeqa":
        need_module({"spreadsheetbench": "openpyxl"}.get(name, name))
    data = data or need_data(FOLDERS.get(name, name))
    return Benchmarks(BenchmarkSettings(name=name, data=str(data)))


def fingerprints(name, data=None):
    with opened(name, data) as benchmarks, benchmarks.lease(name, fresh=True) as env:
        return {task.id: env.fingerprint(task.id) for task in env.tasks()}


def edit_game(data, task):
    path = data / "json_2.1.1" / task / "game.tw-pddl"
    game = json.loads(path.read_text())
    path.write_text(json.dumps(game | {"pddl_problem": game["pddl_problem"] + " "}))


def edit_tests(data, task):
    records = [json.loads(line) for line in (data / "test.jsonl").read_text().splitlines()]
    next(record for record in records if record["instance_id"] == task)["test_patch"] += "\n"
    (data / "test.jsonl").write_text("\n".join(map(json.dumps, records)))


def edit_gold(data, task):
    for path in data.glob(f"*/spreadsheet/{task}/1_*_[ag]*.xlsx"):
        path.write_bytes(path.read_bytes() + b" ")


@pytest.mark.parametrize(
    ("name", "edit"),
    [("alfworld", edit_game), ("swebench", edit_tests), ("spreadsheetbench", edit_gold)],
)
def test_a_fingerprint_follows_its_own_task_and_no_path(name, edit):
    before = fingerprints(name)
    assert len(set(before.values())) == len(before)
    source = need_data(FOLDERS.get(name, name))
    copy = Path(shutil.copytree(source, "copy", copy_function=shutil.copyfile))
    edited = next(iter(before))
    edit(copy, edited)
    after = fingerprints(name, copy)
    assert [task for task in before if after[task] != before[task]] == [edited]


def write_questions(first_answer="5", second_text="one\ntwo\n"):
    Path("qa/transformed").mkdir(parents=True, exist_ok=True)
    Path("qa/transformed/a.txt").write_text("one\n")
    Path("qa/transformed/b.txt").write_text(second_text)
    rows = f"Q1,How many?,{first_answer},a.txt\nQ2,How much?,6,a.txt b.txt\n"
    Path("qa/q.csv").write_text(f"uid,question,answer,source_files\n{rows}")
    return Path("qa")


def test_a_questions_fingerprint_covers_its_answer_and_its_documents():
    before = fingerprints("officeqa", write_questions())
    for change, edited in [({"first_answer": "7"}, "Q1"), ({"second_text": "other"}, "Q2")]:
        after = fingerprints("officeqa", write_questions(**change))
        assert [task for task in before if after[task] != before[task]] == [edited]


@pytest.mark.parametrize("name", UPSTREAM)
def test_the_state_has_all_of_upstreams_fields(name):
    with opened(name) as benchmarks, benchmarks.lease(name, fresh=True) as env:
        env.reset(env.tasks()[0].id)
        assert set(env.get_env_state()) == {*UPSTREAM[name].split(), "step_count"}
        if name == "alfworld":
            scores = [env.get_env_state()["score"]]
            for action in env.solution():
                env.step(action)
            scores += [env.get_env_state()["score"], env.get_env_state()["max_score"]]
            assert scores == [0, 1, 1]


def test_a_rules_class_reads_the_sources_as_one_text_and_a_contract_as_a_list():
    shown = "return Observation(str([state.source_files, state.doc_line_count, state.last_args]))"
    theirs = f"class _Rules(Rules):\n def filter_observation(self, obs, state):\n  {shown}"
    ours = f"def filter_observation(observation, state):\n {shown}"
    question = Stack(benchmark="officeqa", task="Q2")
    actions = [Action("glob", {"pattern": "*"})]
    with opened("officeqa", write_questions()) as benchmarks:
        episodes = [
            play(question.wrap(Contract(source=source)), actions, benchmarks)
            for source in (theirs, ours)
        ]
    assert [episode.steps[0].shown.text for episode in episodes] == [
        "['a.txt, b.txt', 3, {'pattern': '*'}]",
        "[['a.txt', 'b.txt'], 3, {'pattern': '*'}]",
    ]
