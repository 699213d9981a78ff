import csv
import io

import pytest

from envlab.adapters.officeqa import scoring
from envlab.adapters.officeqa.adapter import OfficeQA
from envlab.core.conformance import conform
from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need_data

HEADER = ["uid", "question", "answer", "source_docs", "source_files", "difficulty"]
ROW = ["Q1", 'How much; "in all"?', "2,602", "", "a.txt\r\nb.txt", "easy"]


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "treasury_bulletins_parsed/transformed").mkdir(parents=True)
    (folder / "a.txt").write_text("one\nTotal | 2,602\n" + "a" * 60 + "!\n")
    (folder / "b.txt").write_text("row\n" * 5000)
    (tmp_path / "officeqa_full.csv").write_bytes(table([HEADER, ROW]).encode())
    return tmp_path


def use(env, tool, **kwargs):
    env.reset("Q1")
    return env.step(Action(tool, kwargs))


def test_every_stand_in_question_conforms():
    env = OfficeQA(need_data("officeqa"))
    for task in (tasks := [task.id for task in env.tasks()]):
        env.check_task_data(task)
    results = [conform(env, task) for task in tasks]
    assert [(r.solution_wins, r.idle_wins, r.problems) for r in results] == [(True, False, [])] * 20


def test_the_published_split_is_followed(data):
    (data / "officeqa_id_split").symlink_to(need_data("officeqa") / "officeqa_id_split")
    rows = [[f"UID{number:04}", *ROW[1:]] for number in range(1, 247)]
    (data / "officeqa_full.csv").write_text(table([HEADER, *rows]))
    splits = {task.id: task.split for task in OfficeQA(data).tasks()}
    assert splits["UID0001"] == splits["UID0027"] == "val"
    (data / "officeqa_id_split").unlink()
    for found in (list(splits.values()), [task.split for task in OfficeQA(data).tasks()]):
        assert [found.count(split) for split in ("train", "val", "test")] == [50, 24, 172]


def test_the_tools_find_an_answer(data):
    env = OfficeQA(data)
    assert use(env, "glob", pattern="**/*.txt").observation.text == "a.txt\nb.txt"
    assert use(env, "grep", pattern=r"total \|").observation.text == "a.txt:2: Total | 2,602"
    assert use(env, "read", path="a.txt", start=2, limit=1).observation.text == "2: Total | 2,602"
    assert use(env, "answer", text="$2602 million").terminated and env.evaluate().success
    assert env.evaluate().metrics == {"exact_match": 0.0, "f1": 2 / 3, "tolerance": 0.0}


def test_the_tools_reach_nothing_but_the_documents(data):
    env = OfficeQA(data)
    for path in ("../../officeqa_full.csv", str(data / "officeqa_full.csv"), "..", "a\0"):
        assert use(env, "read", path=path).refused
        assert use(env, "grep", pattern="Q1", path=path).refused
        assert use(env, "glob", pattern=path).refused


def test_slow_wrong_and_wide_requests_end_their_step_alone(data):
    slow = use(OfficeQA(data, seconds=0.2), "grep", pattern="(a+)+$")
    assert slow.refused and "stopped after 0.2 s" in slow.observation.text
    env = OfficeQA(data)
    assert use(env, "grep", pattern="(").refused and use(env, "read", path="a.txt", start=9).refused
    assert use(env, "grep", pattern="row").observation.text.endswith("[more matches]")
    assert use(env, "read", path="b.txt", limit=10**9).observation.text.endswith("[cut here]")


def test_a_question_without_its_document_or_its_answer_is_broken(data):
    next(data.rglob("b.txt")).unlink()
    rows = [HEADER, ROW, ["Q2", "?"], ["Q3", "?", "5", "", "a.txt"]]
    (data / "officeqa_full.csv").write_bytes(table(rows).encode())
    with Benchmarks(BenchmarkSettings(name="officeqa", data=str(data))) as pool:
        broken = pool.broken("officeqa", ["Q1", "Q2", "Q3"])
    assert list(broken) == ["Q1", "Q2"]
    assert "b.txt" in broken["Q1"] and broken["Q2"] == "Its answer is empty."


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + table([HEADER, ROW, [""] * 6]),
        "sep=;\r\n" + table([HEADER, ROW], delimiter=";"),
        table([["Questions"], [], [name.upper() for name in HEADER], ROW], delimiter="\t"),
        table([HEADER[::-1], ROW[::-1]], quoting=csv.QUOTE_ALL, lineterminator="\n"),
    ],
)
def test_a_file_saved_by_a_spreadsheet_reads_the_same(data, text):
    clean = OfficeQA(data).questions
    (data / "officeqa_full.csv").write_bytes(text.encode())
    assert OfficeQA(data).questions == clean and clean["Q1"].sources == ["a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (table([HEADER[1:], ROW[1:]]), "no header row"),
        (table([HEADER, ["", "?", "5"]]), "line 2: the uid is empty"),
        (table([HEADER, ["Q1", "?", "1.17E+07"]]), "rewritten the answer"),
        (table([HEADER, ["Q1", "?", "18,20%"]], delimiter=";"), "rewritten the answer"),
        (table([HEADER, ROW, ["Q1", "?", "5"]]), "another question has the uid Q1"),
    ],
)
def test_a_bad_question_file_is_explained(data, text, said):
    (data / "officeqa_full.csv").write_text(text)
    with pytest.raises(InputError, match=said):
        OfficeQA(data)


@pytest.mark.parametrize(
    ("gold", "reply", "correct"),
    [
        ("2,602", "2602.0", True),
        ("2,602", "$2,602 million in 1940", True),
        ("2,602", "2602 or 2603", False),
        ("2,602", "2602\nprobably", False),
        ("2,602", "<b>2602</b>", False),
        ("2,602", "<FINAL_ANSWER>1</FINAL_ANSWER> <final_answer>2602</final_answer>", True),
        ("2602 million", "2602 billion", False),
        ("18.20%", "18.2", True),
        ("-1,415", "($1,415)", True),
        ("-5", "\N{MINUS SIGN}5", True),
        ("[1, 2]", "[1,2]", True),
        ("[1, 2]", "[2, 1]", False),
        ("[8, 152260]", "[8,152,260]", True),
        ("1 and 2", "2 and 1", True),
        ("March 1977", "march 1977", True),
        ("March 1977", "April 1977", False),
        ("March 1977", "1977", False),
        ("Trust (OASI) Fund", '"trust fund"', True),
        ("Trust Fund", "not the Trust Fund", False),
        ("0", "", False),
    ],
)
def test_the_scorer(gold, reply, correct):
    assert scoring.correct(gold, scoring.final(reply), 0) == correct


def test_the_tolerance_is_relative_and_recorded(data):
    env = OfficeQA(data, tolerance=0.01)
    assert [use(env, "answer", text=text).reward for text in ("2628", "2629")] == [1, 0]
    assert env.evaluate().metrics["tolerance"] == 0.01
