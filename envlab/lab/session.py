"""One experiment in one file: open it, run the rigger on it, decide on its candidates."""

import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from envlab.core.errors import Fault, InputError
from envlab.core.paths import expanded
from envlab.core.records import Action
from envlab.harness.files import validate
from envlab.lab import reading
from envlab.lab.recipe import Recipe
from envlab.lab.study import Study
from envlab.lab.workshop import Workshop
from envlab.learn.arms import known
from envlab.rigger.review import Review
from envlab.rigger.rigger import WORK, Rigger
from envlab.rollout.turn import Turn
from envlab.store import Row
from envlab.store.database import Database


@dataclass(frozen=True)
class Decision:
    approve: bool = False
    reason: str = ""  # for the designer, with a rejection


Approver = Callable[[Row], Decision | None]  # reads a review card; None leaves it waiting


def auto(card: Row) -> Decision:
    return Decision(approve=True)


class Session:
    def __init__(
        self,
        path: str | Path,
        recipe: Recipe | None = None,
        *,
        policy: Callable[[Turn], Action] | None = None,
    ) -> None:
        """Open the session at `path`, or begin one there from `recipe`."""
        self.path, db = expanded(path).resolve(), None
        if self.path.exists() or recipe is None:
            db = Database(self.path)
        try:
            self.recipe = _settle(db, recipe)
            self.workshop = Workshop(self.recipe, policy)
        except BaseException:
            if db:
                db.close()
            raise
        self.busy: dict[int, str] = {}  # the phase of each iteration in hand
        self._equipped = False
        try:
            if db is None or not db.get("recipe"):
                self.workshop.require()
            self.db = db = db or Database(self.path, create=True)
            self.review = Review(db, self.recipe.rigger)
            self._begin()
            self.retry()
        except BaseException:
            self.workshop.close()
            if db:
                db.close()
            raise

    def rigger(self, taught: int | None = None) -> Rigger:
        """For the policy that knows what a row of `arm` does."""
        self._equip()
        return self.workshop.rigger(self.db, known(self.db, taught))

    @cached_property
    def study(self) -> Study:
        self._equip()
        return Study(self.db, self.workshop, self.review)

    def run(
        self,
        approver: Approver | None = auto,
        *,
        wanted: Callable[[int], bool] = lambda iteration: True,
        report: Callable[[Row], None] = lambda iteration: None,
    ) -> dict[str, Any]:
        """Work until nothing is left that needs no person, on the iterations that are `wanted`."""
        running: dict[Future[None], int] = {}
        asked: set[tuple[int, int]] = set()
        self.workshop.live.cancelled.clear()
        with ThreadPoolExecutor(64) as pool:
            try:
                while True:
                    if approver:
                        self._ask(approver, asked)
                    for iteration in self.ready():
                        if running and len(running) >= self.workshop.width:
                            break
                        if iteration["id"] in running.values() or not wanted(iteration["id"]):
                            continue
                        self.rigger()  # its parts start here, rather than once in each thread
                        running[pool.submit(self.advance, iteration["id"])] = iteration["id"]
                    if not running:
                        return self.summary()
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        number = running.pop(future)
                        future.result()
                        report(self.db.row("FROM iterations WHERE id = ?", number))
            finally:
                if running:
                    self.workshop.live.cancel()

    def ready(self) -> list[Row]:
        """The iterations that can go on. What a person asked for comes first."""
        sql = """SELECT id FROM iterations WHERE list_contains(?, phase) AND error IS NULL
                 ORDER BY phase = 'validate' DESC, round, id"""
        return self.db.rows(sql, list(WORK))

    def unsettled(self) -> list[Row]:
        """The iterations that learning has to wait for."""
        return self.db.rows("SELECT id, phase, error FROM iterations WHERE phase <> 'done'")

    def advance(self, number: int) -> None:
        """Do one phase. A failed benchmark or model parks the iteration, with the message."""
        iteration = self.db.row("FROM iterations WHERE id = ?", number)
        if iteration["phase"] not in WORK:
            return
        self.busy[number] = iteration["phase"]
        self.workshop.live.begin_phase()
        try:
            self.rigger(iteration["taught"]).advance(iteration)
        except Fault as fault:
            self.db.update("iteration", number, error=f"The {fault.source} failed: {fault}")
        finally:
            del self.busy[number]

    def retry(self) -> None:
        """Take up the iterations that an error stopped, with the models loaded afresh."""
        stopped = self.db.rows("SELECT id FROM iteration WHERE error IS NOT NULL")
        if stopped and "models" in vars(self.workshop) and not self.busy:
            self.workshop.models.unload()
        for row in stopped:
            self.db.update("iteration", row["id"], error=None)

    def summary(self) -> dict[str, Any]:
        return reading.summary(self.db)

    def close(self) -> None:
        self.workshop.close()
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _equip(self) -> None:
        """Reading a session needs neither its models nor its data; working on it does."""
        if not self._equipped:
            self.workshop.require()
            self.workshop.record(self.db)
            self._equipped = True

    def _begin(self) -> None:
        with self.db.transaction():
            if not self.db.get("id"):
                self.db.set("id", uuid.uuid4().hex)  # tells its LoRAs from a deleted session's
            if not self.db.get("recipe"):
                for task, base in zip(self.workshop.tasks, self.workshop.bases, strict=True):
                    self.review.begin(base, task.kind)
            if self.db.get("recipe") != (recipe := self.recipe.model_dump(mode="json")):
                self.db.set("recipe", recipe)

    def _ask(self, approver: Approver, asked: set[tuple[int, int]]) -> None:
        by = "auto" if approver is auto else "person"
        for row in reading.waiting(self.db):
            if (key := (row["id"], row["rollouts"])) not in asked:
                asked.add(key)
                decision = approver(reading.card(self.db, row["id"]))
                if decision and row in reading.waiting(self.db):  # unless decided in the lab
                    if decision.approve:
                        self.review.approve(row["id"], by=by)
                    else:
                        self.review.reject(row["id"], decision.reason, by=by)


def _settle(db: Database | None, given: Recipe | None) -> Recipe:
    stored = db and db.get("recipe")
    if not (db and stored):
        if given is None:
            raise InputError("This session was never begun. Start it from its recipe.")
        return given
    recipe = validate(Recipe, stored, db.path)
    if given is None:
        return recipe
    if changed := recipe.differences(given):
        raise InputError(
            f"{db.path.name} was begun with another {', '.join(changed[:4])}. "
            "Use a new --db, or give the session file in place of the recipe."
        )
    if given.benchmark.data is None:  # it need not be said again
        benchmark = given.benchmark.model_copy(update={"data": recipe.benchmark.data})
        return given.model_copy(update={"benchmark": benchmark})
    return given
