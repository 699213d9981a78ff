"""The commands that the owner of a session answers, whichever screen sends them."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from envlab.core.errors import InputError
from envlab.lab import editing, needs, reading
from envlab.lab.driver import Driver
from envlab.lab.hand import Hand
from envlab.learn.curriculum import current_round
from envlab.learn.results import disagreements, results
from envlab.rigger.rigger import WORK
from envlab.store.episodes import Rollout, load_episode, load_stack, save_rollout

READS = ("summary", "iterations", "history", "candidates", "card", "overview", "skills", "skill")
READS_OF_EPISODES = ("episodes", "episode", "step")


class Desk:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.session, self.db = driver, driver.session, driver.session.db
        self.review = self.session.review
        self.hand: Hand | None = None
        self._playing = threading.Lock()  # each command arrives on a thread of its own
        self.commands: dict[str, Callable[..., Any]] = {
            **{
                name: partial(getattr(reading, name), self.db) for name in READS + READS_OF_EPISODES
            },
            "query": self.db.query,
            "status": driver.status,
            "objective": lambda: str(self.session.workshop.objective),
            "pace": driver.pace,
            "leave": driver.leave,
            "cancel": driver.cancel,
            "retry": driver.retry,
            "advance": self.advance,
            "skip": self.skip,
            "approve": lambda number, override: self.review.approve(number, override=override),
            "reject": self.review.reject,
            "undo": self.review.undo,
            "more": self.more,
            "edit": self.edit,
            "fork": self.fork,
            "results": partial(results, self.db.query),
            "disagreements": partial(disagreements, self.db.query),
            "absent": partial(needs.absent_models, self.session.recipe, study=True),
            "study": self.study,
            "edit_skill": self.edit_skill,
            "switch_skill": self.switch_skill,
            "play": self.play,
            "act": self.act,
        }

    def __call__(self, command: str, *args: Any) -> Any:
        with self._playing if command in ("play", "act") else nullcontext():
            result = self.commands[command](*args)
        if command in ("approve", "reject", "undo", "skip"):  # each can leave new work to do
            self.driver.wake()
        return result

    def advance(self, iteration: int) -> None:
        row = self.db.row("FROM iterations WHERE id = ?", iteration)
        if row["phase"] not in WORK:
            said = "waits for your review" if row["phase"] == "review" else "is done"
            raise InputError(f"This task {said}.")
        if row["error"] or self.driver.error:
            self.driver.retry()
        self.driver.step(iteration)

    def skip(self, iteration: int) -> None:
        self.review.skip(iteration)
        if iteration in self.session.busy:
            self.session.workshop.live.cancel()

    def study(self, further: int) -> None:
        """Score this round, and `further` more."""
        if self.driver.then and not further:  # what was asked for earlier is still to be done
            self.driver.pace("run")
            return
        needs.fetch_models(self.session.recipe, lambda *progress: None, study=True)
        self.driver.evolve(current_round(self.db) + further)

    def edit_skill(self, number: int, text: str) -> int:
        new = editing.edited_skill(reading.skill(self.db, number)["form"], text)
        self.db.update(
            "skill", number, title=new.title, applies=new.applies, text=new.text, edited=True
        )
        return number

    def switch_skill(self, number: int) -> None:
        with self.db.transaction():
            self.db.update("skill", number, enabled=not reading.skill(self.db, number)["enabled"])

    def more(self, candidate: int) -> None:
        self.review.more(candidate)
        self._validate(candidate)

    def edit(self, candidate: int, text: str) -> int:
        old = load_stack(self.db, reading.card(self.db, candidate)["stack"])
        stack = editing.edited(old, text)
        benchmarks = self.session.workshop.benchmarks
        for part in list(stack.walk())[1:]:
            if benchmarks.task(part.benchmark, part.task).held_out:
                raise InputError(f"{part.task} is held out, so a Chain may not lead to it.")
        return self._validate(self.review.edit(candidate, stack))

    def fork(self, episode: int, step: int) -> int:
        stack = editing.fork(load_episode(self.db, episode), step)
        sql = "SELECT id FROM iteration WHERE task = ? AND control IS NULL ORDER BY id DESC"
        found = self.db.rows(sql, stack.task)
        if not found:
            raise InputError(f"{stack.task} is not one of this session's tasks.")
        why = f"Forked from episode {episode} at step {step}."
        return self._validate(self.review.submit(found[0]["id"], stack, why))

    def play(self, key: str) -> Any:
        self.act(None)
        workshop = self.session.workshop
        seed = self.db.row("SELECT count(*) AS n FROM episode WHERE purpose = 'manual'")["n"]
        stack, limit = load_stack(self.db, key), workshop.recipe.tasks.max_steps
        self.hand = Hand(stack, workshop.benchmarks, limit, seed)
        return reading.clipped(self.hand.view())

    def act(self, text: str | None) -> Any:
        if (hand := self.hand) is None:
            return None
        hand.act(text)
        if hand.over:
            self.hand, stack = None, hand.episode.stack
            if hand.episode.steps:
                task = self.session.workshop.benchmarks.task(stack.benchmark, stack.task)
                save_rollout(self.db, Rollout(hand.episode), task, "manual")
        return reading.clipped(hand.view())

    def _validate(self, candidate: int) -> int:
        self.driver.step(self.db.row("FROM candidate WHERE id = ?", candidate)["iteration"])
        return candidate
