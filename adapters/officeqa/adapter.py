"""OfficeQA: answer a question from the parsed U.S. Treasury Bulletins."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from envlab.core.digests import digest
from envlab.core.environment import Replayed
from envlab.core.errors import InputError
from envlab.core.paths import expanded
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

from . import questions as question_file
from . import scoring
from .documents import Documents, Refusal

FULL = "officeqa_full.csv"
GATED = (
    f"Get {FULL} and the parsed bulletins from huggingface.co/datasets/databricks/officeqa and "
    "pass their folder as --data. Its terms forbid training on the answers a model that is then "
    "scored on them."
)
INSTRUCTIONS = (
    "Answer the question from the U.S. Treasury Bulletins, which are text files named like "
    "treasury_bulletin_1953_02.txt. Give the value alone, in the units that are asked for."
)
Share: Any = Annotated[float, Field(ge=0, le=1)]
Seconds: Any = Annotated[float, Field(gt=0, le=3600)]


class OfficeQA(Replayed):
    about = About(INSTRUCTIONS, 30, parallel=8, joined=("source_files",))

    def __init__(
        self,
        data: Path | None = None,
        questions: str | None = None,
        tolerance: float = 0.0,
        name_sources: bool = False,
        seconds: float = 20,
    ) -> None:
        if data is None:
            raise InputError(f"OfficeQA's files are missing. {GATED}")
        self.tolerance = validate(Share, tolerance, "options.tolerance")
        self.name_sources = validate(bool, name_sources, "options.name_sources")
        if data.is_file():
            data, questions = data.parent, data.name
        self.questions = question_file.read(_find(data, questions))
        self.splits = question_file.splits(list(self.questions), data / "officeqa_id_split")
        self.documents = Documents(data, validate(Seconds, seconds, "options.seconds"))

    def tasks(self) -> list[Task]:
        return [
            Task(uid, self.splits[uid], self.splits[uid] != "train", question.difficulty)
            for uid, question in self.questions.items()
        ]

    def tools(self) -> list[Tool]:
        pattern, path = Parameter("pattern"), Parameter("path")
        lines = [Parameter(name, "integer", required=False) for name in ("start", "limit")]
        return [
            Tool("glob", "List the documents whose names match, such as `*1953*`.", (pattern,)),
            Tool("read", "Show `limit` lines of a document, from line `start`.", (path, *lines)),
            Tool(
                "grep",
                "Find the lines that match a regular expression. `path` may hold a `*`.",
                (pattern, Parameter("path", required=False)),
            ),
            Tool("answer", "Give the final answer.", (Parameter("text"),)),
        ]

    def check_task_data(self, task: str) -> None:
        question = self.questions[task]
        if not (question.text and question.answer):
            raise InputError(f"Its {'answer' if question.text else 'question'} is empty.")
        self.documents.require(question.sources)

    def fingerprint(self, task: str) -> str:
        question = self.questions[task]
        contents = self.documents.contents(question.sources)
        return digest(question.text, question.answer, question.sources, contents)

    def start(self, task: str, seed: int) -> Observation:
        self.question = self.questions[task]
        self.said: str | None = None
        contents = self.documents.contents(self.question.sources)
        self.line_count = sum(len(content.splitlines()) for content in contents)
        hint = f"\nDocuments: {', '.join(self.question.sources)}" if self.name_sources else ""
        return Observation(self.question.text + hint)

    def act(self, action: Action) -> Transition:
        if action.name == "answer":
            self.said = scoring.final(action.kwargs["text"])
            return Transition(Observation("Answered."), self.evaluate().score, terminated=True)
        try:
            return Transition(Observation(getattr(self.documents, action.name)(**action.kwargs)))
        except Refusal as refusal:
            return Transition(Observation(str(refusal)), refused=True)

    def evaluate(self) -> Evaluation:
        gold, said, tolerance = self.question.answer, self.said or "", self.tolerance
        correct = scoring.correct(gold, said, tolerance)
        metrics = {"exact_match": scoring.exact_match(gold, said), "f1": scoring.f1(gold, said)}
        return Evaluation(correct, float(correct), metrics | {"tolerance": tolerance})

    def get_env_state(self) -> State:
        arguments = self.actions[-1].kwargs if self.actions else {}
        return {
            "task_id": self.task,
            "question": self.question.text,
            "difficulty": self.question.difficulty,
            "source_files": list(self.question.sources),
            "doc_paths": list(self.question.sources),  # the tools find a document by its name
            "docs_root": ".",
            "doc_line_count": self.line_count,
            "last_tool": self.actions[-1].name if self.actions else "",
            "last_args": {name: str(value) for name, value in arguments.items()},
            "last_output": self.current.text if self.actions else "",
            "answered": self.said is not None,
            "final_answer": self.said or "",
            "step_count": len(self.actions),
        }

    def solution(self) -> list[Action]:
        return [Action("answer", {"text": self.question.answer})]

    def close(self) -> None:
        self.documents.close()


def _find(data: Path, named: str | None) -> Path:
    """Return the named file, or else the full set, or else the folder's only CSV file."""
    if named:
        return data / expanded(str(named))
    found = [*data.glob(FULL)] or sorted(data.glob("*.[cC][sS][vV]"))
    if not found:
        raise InputError(f"{data} holds no question file. {GATED}")
    if found[1:]:
        raise InputError(f"{data} holds several CSV files. Name one in options.questions.")
    return found[0]
