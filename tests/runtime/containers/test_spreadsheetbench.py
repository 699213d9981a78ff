import datetime
import json
import shutil

import pytest

from envlab.adapters.spreadsheetbench.adapter import INPUT, OUTPUT, SpreadsheetBench
from envlab.core.conformance import conform
from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.harness.game import play
from envlab.harness.stack import Chain, Stack, Stage
from envlab.loop.selection import Eval
from envlab.runtime import verifiers
from envlab.runtime.benchmarks import Benchmarks, UncheckedBenchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need_data, needed
from tests.runtime.containers.support import need_image

openpyxl, workbooks = needed("openpyxl"), needed("envlab.adapters.spreadsheetbench.workbooks")

NAME = "spreadsheetbench"
STACK = Stack(benchmark=NAME, task="7")
SUBMIT = Action("submit")


def python(code):
    return Action("run_python", {"code": code})


def put(value):
    return python(
        f"import openpyxl; book = openpyxl.load_workbook({INPUT!r}); "
        f"book.active['B1'] = {value!r}; book.save({OUTPUT!r})"
    )


@pytest.fixture
def doubling(tmp_path):
    """B1 is to be twice A1. The last case's gold is a formula with no stored value."""
    (folder := tmp_path / "spreadsheet/7").mkdir(parents=True)
    for case, (given, answer) in enumerate([(1, 2), (2, 4), (3, "=A1+A1")], 1):
        for role, row in [("input", [given]), ("answer", [given, answer])]:
            book = openpyxl.Workbook()
            book.active.append(row)
            book.save(folder / f"{case}_7_{role}.xlsx")
    record = {"id": 7, "instruction": "Double A1.", "answer_position": "B1"}
    (tmp_path / "dataset.json").write_text("\ufeff" + json.dumps([record]))
    return tmp_path


@pytest.fixture
def pool(docker, doubling):
    need_image(SpreadsheetBench(doubling).image("7").name)
    return lambda data, *more: Benchmarks(BenchmarkSettings(name=NAME, data=str(data)), *more)


def test_a_real_task_is_won_by_its_solution_and_not_by_doing_nothing(pool):
    with pool(need_data(NAME)) as benchmarks, benchmarks.lease(NAME) as env:
        env.require(["302-1"])  # two sheets, one of which LibreOffice renames
        result = conform(env, "302-1", thorough=False)
    assert (result.solution_wins, result.idle_wins, result.problems) == (True, False, [])


def test_a_formula_wins_all_cases_after_a_stage_and_through_a_chain(pool, doubling):
    qa = BenchmarkSettings(name="officeqa", data=str(need_data("officeqa")))
    stage = Stage(
        actions=(python(f"open('/solve.py', 'w').write({put('=2*A1').kwargs['code']!r})"),)
    )
    stack = STACK.wrap(stage, Chain(next=Stack(benchmark="officeqa", task="STANDIN001")))
    actions = [
        python("exec(open('/solve.py').read())"),
        SUBMIT,
        Action("answer", {"text": "2161745"}),
    ]
    with pool(doubling, qa) as benchmarks:
        play(stack, [], benchmarks)  # so that the episode below starts from the snapshot
        episode = play(stack, actions, benchmarks)
    assert episode.outcome == "won" and episode.metrics[0]["cases"] == [True] * 3
    assert "Double A1." in episode.start.shown.text


def test_a_wrong_formula_passes_one_case_and_the_gold_is_not_there_to_find(pool, doubling):
    search = python("import os; os.system('find / -xdev -name *.xlsx 2>/dev/null')")
    with pool(doubling) as benchmarks:
        episode = play(STACK, [search, put('=IF(A1<3,2,"")'), SUBMIT], benchmarks)
    assert episode.steps[0].shown.text == INPUT
    assert episode.outcome == "lost"
    assert episode.metrics == [{"hard": 0.0, "soft": 1 / 3, "cases": [True, False, False]}]


def test_a_task_whose_gold_libreoffice_miscomputes_stays_set_aside(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(verifiers, "user_cache_path", lambda name: tmp_path / "cache")
    for _ in range(2):
        with pool(need_data(NAME)) as benchmarks:
            broken = benchmarks.broken(NAME, ["50486"])
        assert "LibreOffice miscomputes Sheet1!A2 of 1_50486_golden.xlsx" in broken["50486"]
        monkeypatch.delattr(verifiers, "wrong_winner", raising=False)  # now the cache must know


def test_a_task_that_an_emptied_sheet_wins_is_set_aside(pool):
    with pool(need_data(NAME)) as benchmarks:
        broken = benchmarks.broken(NAME, ["168-17"])
    assert broken == {"168-17": "Its verifier gives a win for an emptied sheet."}


def test_libreoffice_is_trusted_only_where_the_gold_stores_no_value():
    folder = need_data(NAME)
    (partly,) = folder.glob("*/spreadsheet/191-40/1_191-40_answer.xlsx")
    assert workbooks.uncomputed(partly, [("Sheet1", "A1:D1")]) == {("Sheet1", "D1")}
    stored, computed = {"S": {"A1": 1}}, {"S": {"A1": 1.001, "B1": 2}}
    assert workbooks.miscomputed(stored, computed, {("S", "B1")}) is None
    assert workbooks.miscomputed(stored, computed, set()) == "S!B1"
    assert workbooks.miscomputed(stored, {"S": {"A1": 1, "B1": "#NAME?"}}, {("S", "B1")}) == "S!B1"


def test_no_real_task_is_passed_by_its_own_input():
    env = SpreadsheetBench(need_data(NAME))
    assert sorted(len(p.cases()) for p in env.problems.values()) == [1] * 30 + [3] * 16
    assert sum(task.held_out for task in env.tasks()) == 23
    for problem in env.problems.values():
        case = problem.cases()[0]
        given, gold = workbooks.load(case.input), workbooks.load(case.gold)
        where = workbooks.areas(problem.record.answer_position, gold)
        assert not workbooks.same(workbooks.cells(given, where), workbooks.cells(gold, where))


def test_a_task_has_the_cases_that_are_there_but_no_half_of_one(doubling):
    (doubling / "spreadsheet/7/3_7_input.xlsx").unlink()
    with pytest.raises(InputError, match="spreadsheet/7 lacks the input workbook of case 3"):
        SpreadsheetBench(doubling).check_task_data("7")
    (doubling / "spreadsheet/7/3_7_answer.xlsx").unlink()
    assert len(SpreadsheetBench(doubling).problems["7"].cases()) == 2


def test_broken_and_excluded_tasks_are_set_aside_and_the_rest_stay(doubling):
    changes = {
        "7": {"exclude": False},
        "blank": {"instruction": "\u00a0"},
        "nowhere": {"answer_position": "see above"},
        "damaged": {},
        "dropped": {"exclude": "Two answers are right."},
        "flagged": {"exclude": True},
    }
    for task in list(changes)[1:]:
        shutil.copytree(doubling / "spreadsheet/7", doubling / "spreadsheet" / task)
    (doubling / "spreadsheet/damaged/2_7_answer.xlsx").write_text("damaged")
    record = {"instruction": "Double A1.", "answer_position": "B1"}
    records = [record | {"id": task, **change} for task, change in changes.items()]
    (doubling / "dataset.json").write_text(json.dumps(records))
    settings = BenchmarkSettings(name=NAME, data=str(doubling), options={"train": 0})
    with UncheckedBenchmarks(settings) as pool:
        assert [task.id for task in Eval().choose(pool, NAME, 0)] == ["7"]
        aside = Eval().set_aside(pool, NAME, 0)
    assert aside["dropped"] == "dataset.json excludes it: Two answers are right."
    assert "instruction is empty" in aside["blank"] and "no answer position" in aside["nowhere"]
    assert "2_7_answer.xlsx" in aside["damaged"] and aside["flagged"]


@pytest.mark.parametrize(
    ("position", "sheets", "meant"),
    [
        ("'Sheet 2'!A1", ["Sheet1", "Sheet2"], "Sheet2"),
        ("'My List\u2018!A1", ["My Items", "My List"], "My List"),
        ("'step1'!A1", ["Step1", "Step10"], "Step1"),
        ("'b2b'!A1", ["cdnr", "b2b, sez, de"], "b2b, sez, de"),
        ("'Sheet1'!A1", ["Ark1"], "Ark1"),
        ("'Sheet1'!A1", ["Ark1", "Sheet10"], None),
    ],
)
def test_a_misspelt_sheet_is_read_and_told_as_the_only_one_that_fits(position, sheets, meant):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name in sheets:
        book.create_sheet(name)
    if meant:
        assert workbooks.areas(position, book) == [(meant, "A1")]
        assert workbooks.spelled(position, book) == f"'{meant}'!A1"
        assert workbooks.spelled(f"{meant}'!a1", book) == f"{meant}'!a1"
    else:
        with pytest.raises(InputError, match="no sheet 'Sheet1'"):
            workbooks.areas(position, book)


@pytest.mark.parametrize("names", [("initial", "golden"), ("1_7_init ", "1_8_golden")])
def test_odd_file_names_are_found(doubling, names):
    shutil.rmtree(folder := doubling / "spreadsheet/7")
    folder.mkdir()
    for name in names:
        (folder / f"{name}.xlsx").touch()
    (case,) = SpreadsheetBench(doubling).problems["7"].cases()
    assert (case.input.stem, case.gold.stem) == names


@pytest.mark.parametrize(
    ("position", "found"),
    [
        ("b2", [("Sheet", "B2")]),
        ("A:C, D2:5", [("Sheet", "A:C"), ("Sheet", "D2:D5")]),
        ("'a, b'!$A$1: $B$2", [("a, b", "A1:B2")]),
        ("Q1'!B8,C1", [("Q1", "B8"), ("Sheet", "C1")]),
        ("'Sheet!'A1:A5,'Q1!'A1:E2'", [("Sheet", "A1:A5"), ("Q1", "A1:E2")]),
    ],
)
def test_answer_positions(position, found):
    book = openpyxl.Workbook()
    for name in ("a, b", "Q1"):
        book.create_sheet(name)
    assert workbooks.areas(position, book) == found


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (1.004, "1", True),
        (1.006, 1, False),
        ("", None, True),
        (0, None, False),
        ("a", "A", False),
        (datetime.datetime(2024, 1, 1, 9), 45292, True),
        (datetime.time(9, 30, 15), "09:30", True),
    ],
)
def test_values_are_compared_by_the_official_rules(one, other, same):
    def cells(value):
        book = openpyxl.Workbook()
        book.active["A3"] = value
        return workbooks.cells(book, [("Sheet", "A:A")])

    assert workbooks.same(cells(one), cells(other)) == same
