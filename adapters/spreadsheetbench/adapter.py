"""SpreadsheetBench: write Python that turns each of a task's workbooks into its answer."""

import hashlib
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import NonNegativeInt

from envlab.core.digests import digest
from envlab.core.errors import BenchmarkError, CannotJudge, InputError
from envlab.core.extras import missing_extra
from envlab.core.records import (
    About,
    Action,
    Evaluation,
    Observation,
    Parameter,
    State,
    Task,
    Tool,
    Transition,
)
from envlab.harness.files import validate
from envlab.runtime.contained import Contained
from envlab.runtime.images import Image
from envlab.runtime.shell import Shell

from . import office, problems
from .problems import Case

INPUT, OUTPUT = "/work/input.xlsx", "/work/output.xlsx"
PYTHON = ["python3", "-u", "-"]
INSTRUCTIONS = (
    f"Carry out the instruction with Python (openpyxl, pandas): read {INPUT}, save the result as "
    f"{OUTPUT}, then submit. If it asks for a macro or a formula, write what that would produce "
    "into the cells. Files last between calls, and variables do not. Your code is also run on "
    "other workbooks of the same shape."
)
SOLUTION = f"""import datetime, hashlib, openpyxl
book = openpyxl.Workbook()
book.remove(book.active)
for name, cells in {{answers!r}}[hashlib.sha1(open({INPUT!r}, 'rb').read()).hexdigest()].items():
    sheet = book.create_sheet(name)
    for at, value in cells.items():
        sheet[at] = value
book.save({OUTPUT!r})"""
UNCHANGED = f"import shutil; shutil.copy({INPUT!r}, {OUTPUT!r})"


class SpreadsheetBench(Contained):
    about = About(INSTRUCTIONS, 24, snapshots=True, parallel=4)

    def __init__(self, data: Path | None = None, train: int = 100) -> None:
        if data is None:
            raise InputError(
                "SpreadsheetBench's workbooks are missing. Unpack a set from "
                "github.com/RUCKBReasoning/SpreadsheetBench and pass its folder as --data."
            )
        self.problems = problems.read(data)
        drawn = sorted(self.problems, key=lambda task: hashlib.sha256(task.encode()).digest())
        count = min(validate(NonNegativeInt, train, "options.train"), len(drawn) // 2)
        self.held_out = set(drawn[count:])

    def tasks(self) -> list[Task]:
        return [
            Task(
                task,
                "test" if task in self.held_out else "train",
                task in self.held_out,
                problem.record.instruction_type.partition("-")[0].lower(),
                problem.record.excluded,
            )
            for task, problem in self.problems.items()
        ]

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "run_python",
                "Run a whole Python program, not VBA, and see what it prints.",
                (Parameter("code"),),
            ),
            Tool("submit", "End the task."),
        ]

    def default_image(self, task: str) -> Image:
        return Image.built_in(Path(__file__).parent)

    def check_task_data(self, task: str) -> None:
        if not self.problems[task].record.instruction:
            raise InputError("Its instruction is empty.")
        for case in self.problems[task].cases():
            _workbooks().load(case.input)
            self._gold(task, case)

    def fingerprint(self, task: str) -> str:
        problem = self.problems[task]
        try:
            books = [(case.input.read_bytes(), case.gold.read_bytes()) for case in problem.cases()]
        except (InputError, OSError):
            return digest("broken", task)
        return digest(problem.record.model_dump(exclude={"id", "exclude"}), books)

    def open_workspace(self) -> Shell:
        (shell := self.launch()).write(INPUT, self.cases[0].input.read_bytes())
        return shell

    def start(self, task: str, seed: int) -> Observation:
        self.record, self.cases = self.problems[task].record, self.problems[task].cases()
        self.verdict: Evaluation | None = None
        self.memory = {"last_code": "", "last_output": "", "last_returncode": 0, "submitted": False}
        books, first = _workbooks(), self.cases[0]
        self.position = books.spelled(self.record.answer_position, books.load(first.gold))
        self.preview = books.preview(books.load(first.input))
        position = f"The answer goes in {self.position}."
        return Observation(f"{self.record.instruction}\n\n{position}\n\n{self.preview}")

    def act(self, action: Action) -> Transition:
        self.verdict = None
        if action.name == "submit":
            self.memory["submitted"] = True
            reward = float(self.evaluate().success)
            return Transition(Observation("Submitted."), reward, terminated=True)
        result = self.workspace.run(PYTHON, action.kwargs["code"])
        self.memory["last_code"] = action.kwargs["code"]
        self.memory["last_output"] = result.text
        self.memory["last_returncode"] = result.code
        return Transition(Observation(result.text.strip("\n") or "[no output]"))

    def evaluate(self) -> Evaluation:
        if self.verdict is None:
            passed = self._grade() if self.memory["submitted"] else [False] * len(self.cases)
            soft = sum(passed) / len(passed)
            metrics = {"hard": float(all(passed)), "soft": soft, "cases": passed}
            self.verdict = Evaluation(all(passed), soft, metrics)
        return self.verdict

    def get_env_state(self) -> State:
        return {
            "task_id": self.task,
            "instruction": self.record.instruction,
            "instruction_type": self.record.instruction_type,
            "answer_position": self.position,
            "answer_sheet": self.record.answer_sheet,
            "spreadsheet_preview": self.preview,
            "input_path": INPUT,
            "output_path": OUTPUT,
            "step_count": len(self.actions),
            **self.memory,
        }

    def solution(self) -> list[Action]:
        """Return a program that looks its answers up, since the benchmark publishes none."""
        return self._writing([self._known(case) for case in self.cases])

    def wrong_answers(self) -> dict[str, list[Action]]:
        emptied: list[Any] = []
        for case in self.cases:
            where, _ = self._gold(self.task, case)
            emptied.append({sheet: {} for sheet, _ in where})
        return {
            "an emptied sheet": self._writing(emptied),
            "the unchanged input": [Action("run_python", {"code": UNCHANGED}), Action("submit")],
        }

    def _writing(self, answers: list[Any]) -> list[Action]:
        """Return actions that submit these cells, one set for each case."""
        by_input = {
            hashlib.sha1(case.input.read_bytes()).hexdigest(): cells
            for case, cells in zip(self.cases, answers, strict=True)
        }
        return [Action("run_python", {"code": SOLUTION.format(answers=by_input)}), Action("submit")]

    def _known(self, case: Case) -> Any:
        """Return a case's answer. LibreOffice is asked only for what the gold does not store."""
        where, stored = self._gold(self.task, case)
        if not _workbooks().uncomputed(case.gold, where):
            return stored
        with self.fresh() as shell:
            (recalculated,) = office.recalculate(shell, [case.gold.read_bytes()])
        return self._answer(case, recalculated)

    def _grade(self) -> list[bool]:
        outputs = [self.workspace.read(OUTPUT), *map(self._apply, self.cases[1:])]
        made = {case: output for case, output in zip(self.cases, outputs, strict=True) if output}
        if not made:
            return [False] * len(self.cases)
        with self.fresh() as shell:  # the gold goes first, in case an output stalls LibreOffice
            done = office.recalculate(shell, [*(c.gold.read_bytes() for c in made), *made.values()])
        results = dict(zip(made, zip(done, done[len(made) :], strict=False), strict=True))
        return [case in made and self._passes(case, *results[case]) for case in self.cases]

    def _apply(self, case: Case) -> bytes | None:
        """Return the output of the episode's programs, run in their order on another input."""
        with self.fresh() as shell:
            shell.write(INPUT, case.input.read_bytes())
            for action in self.actions:
                if action.name == "run_python":
                    shell.run(PYTHON, action.kwargs["code"])
            return shell.read(OUTPUT)

    def _passes(self, case: Case, gold: bytes | None, output: bytes | None) -> bool:
        answer = self._answer(case, gold)
        if output is None:
            return False
        books = _workbooks()
        where, _ = self._gold(self.task, case)
        return bool(books.same(books.cells(books.parse(output), where), answer))

    def _answer(self, case: Case, recalculated: bytes | None) -> Any:
        """Return the gold's values, or raise `CannotJudge` if LibreOffice gets one wrong.

        It would then also get a right formula wrong, and might get a wrong one "right".
        """
        if recalculated is None:
            raise BenchmarkError(f"LibreOffice did not recalculate {case.gold.name}.")
        books = _workbooks()
        where, stored = self._gold(self.task, case)
        computed = books.cells(books.parse(recalculated), where)
        if cell := books.miscomputed(stored, computed, books.uncomputed(case.gold, where)):
            raise CannotJudge(f"LibreOffice miscomputes {cell} of {case.gold.name}.")
        return computed

    def _gold(self, task: str, case: Case) -> tuple[Any, Any]:
        """Return where the answer is, and the values that the gold workbook stores there."""
        gold = _workbooks().load(case.gold)
        where = _workbooks().areas(self.problems[task].record.answer_position, gold)
        return where, _workbooks().cells(gold, where)


def _workbooks() -> ModuleType:
    try:
        from . import workbooks
    except ImportError as error:
        raise missing_extra("SpreadsheetBench", "spreadsheetbench") from error
    return workbooks
