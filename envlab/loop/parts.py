"""The proposer, criteria, teachers and learners that a recipe has chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envlab.core.boundary import blaming
from envlab.core.errors import InputError
from envlab.harness.files import Strict, suggest, validate
from envlab.llm.model import ModelSettings
from envlab.loop.criterion import Criterion
from envlab.loop.finding import (
    CRITERIA,
    KINDS,
    LEARNERS,
    PROPOSERS,
    TEACHERS,
    Kind,
    P,
    file_of,
    is_file,
    short_name,
)
from envlab.loop.part import Part
from envlab.loop.proposer import Proposer
from envlab.loop.settings import Experiment
from envlab.store import Arm


@dataclass(frozen=True)
class Rigging:
    """How an arm comes by its stacks."""

    proposer: Proposer
    criterion: Criterion
    reviewed: bool  # if not, it learns from whatever the criterion accepts


class Parts:
    """Raises `ValueError` for a name that is unknown.

    `own` has the user's classes by their names in the recipe. Without it, the bare interface stands
    in for each of them. That is enough to read a session and to plan a run, and runs no file.
    """

    def __init__(self, experiment: Experiment, own: Mapping[str, type] | None = None) -> None:
        self.experiment = experiment
        self._own = own
        self.objective = self._build(CRITERIA, experiment.rigger.objective)
        self.proposer = self._proposer(experiment.designer.kind)
        self._all_teachers = [self._build(TEACHERS, name) for name in experiment.teacher.kinds]
        self.teachers = [
            teacher
            for teacher in self._all_teachers
            if experiment.rigger.use_solutions or not teacher.reads_solutions
        ]
        self.learners = [self._build(LEARNERS, name) for name in experiment.learn.learners]

    @property
    def criterion(self) -> Criterion:
        """Judges what the proposer proposes. `objective` judges the stacks that a person brings."""
        return self.proposer.criterion

    @property
    def are_known(self) -> bool:
        """Whether no interface stands in for a user's class."""
        return self._own is not None or not self.files(*KINDS)

    def of_kind(self, kind: Kind[Any]) -> list[Part]:
        """Return the chosen parts of one kind."""
        every = [self.proposer, self.objective, *self._all_teachers, *self.learners]
        return [part for part in every if isinstance(part, kind.interface)]

    def every(self) -> list[Part]:
        """Return all parts that may be called."""
        return [self.proposer, self.objective, self.criterion, *self.teachers, *self.learners]

    def files(self, *kinds: Kind[Any]) -> list[Path]:
        """Return the files of the user's own parts of these kinds."""
        named = [name for kind in kinds for name in names(self.experiment, kind)]
        return [file_of(name) for name in named if is_file(name)]

    def rigging(self, control: Arm | None) -> Rigging:
        """Return the rigging of a control arm, or else of `harnessed`."""
        if control is None:
            return Rigging(self.proposer, self.criterion, reviewed=True)
        proposer = self._proposer(self.proposer.control(control))
        return Rigging(proposer, proposer.criterion, reviewed=False)

    def rigging_by_hand(self) -> Rigging:
        """Return the rigging of a stack that a person has brought, edited or forked."""
        observer = Proposer("person", Proposer.Settings(), self.experiment, self.objective)
        return Rigging(observer, self.objective, reviewed=True)

    def roles(self) -> list[ModelSettings]:
        """Return the language models that rigging asks, apart from the policy."""
        asking = [*self.teachers, self.proposer, self.objective]
        return list(dict.fromkeys(role for part in asking for role in part.roles()))

    def check_recipe(self) -> None:
        """Raise `ValueError` if the parts do not fit each other, or the rest of the recipe."""
        if not self.are_known:
            return
        for part in self.every():
            part.check_recipe()
        if self.criterion.asks_teachers and not self.teachers:
            raise ValueError("a solver or a known solution needs rigger.use_solutions = true")
        if Arm.UNSTAGED in self.experiment.eval.named and not self.criterion.asks_teachers:
            raise ValueError('the arm unstaged needs designer.kind = "teacher"')
        if self.objective.needs_antidote and not self.criterion.needs_antidote:
            raise ValueError(f'designer.kind = "{self.proposer.name}" has no test of aim')
        for kind in KINDS:
            self._check_options(kind)

    def _check_options(self, kind: Kind[Any]) -> None:
        known = {key for part in self.of_kind(kind) for key in part.Settings.model_fields}
        if not self.files(kind):
            known.clear()  # a built-in part has its keys in the table itself
        for key in getattr(self.experiment, kind.table).options:
            if key not in known:
                raise ValueError(f"unknown key {kind.table}.options.{key}.{suggest(key, known)}")

    def _proposer(self, name: str) -> Proposer:
        part = self._class(PROPOSERS, name)
        criterion = self.objective
        if part.own_criterion:
            criterion = self._build(CRITERIA, part.own_criterion)
        return self._made(PROPOSERS, name, part, criterion)

    def _build(self, kind: Kind[P], name: str) -> P:
        return self._made(kind, name, self._class(kind, name))

    def _made(self, kind: Kind[P], name: str, part: type[P], *further: object) -> P:
        settings = self._settings(kind, part, has_options=is_file(name))
        with blaming(lambda said: InputError(f"{name} could not be made: {said}")):
            return part(short_name(name), settings, self.experiment, *further)

    def _class(self, kind: Kind[P], name: str) -> type[P]:
        if not is_file(name):
            return kind.built_in(name)
        return kind.interface if self._own is None else self._own[name]

    def _settings(self, kind: Kind[P], part: type[P], has_options: bool) -> Strict:
        given = dict(getattr(self.experiment, part.table)) if part.table else {}
        if has_options:
            given |= getattr(self.experiment, kind.table).options
        own = {key: value for key, value in given.items() if key in part.Settings.model_fields}
        return validate(part.Settings, own, f"{kind.table}.options")


def names(experiment: Experiment, kind: Kind[Any]) -> list[str]:
    """Return the parts of one kind as a recipe names them."""
    named = {
        PROPOSERS: [experiment.designer.kind],
        CRITERIA: [experiment.rigger.objective],
        TEACHERS: list(experiment.teacher.kinds),
        LEARNERS: experiment.learn.learners,
    }
    return named[kind]
