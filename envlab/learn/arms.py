"""Gives each arm its lesson on an equal budget, and records what it learned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from envlab.harness.game import play
from envlab.harness.stack import Stack
from envlab.learn.curriculum import RIGGED, Curriculum
from envlab.learn.lesson import Learner, Lesson
from envlab.learn.settings import LearnSettings
from envlab.rigger.probes import solution_of
from envlab.rigger.sampler import Sampler
from envlab.rollout.knowledge import NOTHING, Knowledge
from envlab.store.database import Database
from envlab.store.episodes import Rollout, save_rollout, save_stack

SOLUTION = "solution"  # stands for the policy of a known solution's episode


def loras(db: Database) -> Path:
    """The folder of the LoRAs that a session has trained. The session names them relative to it."""
    return db.path.with_suffix(".loras")


def known(db: Database, arm: int | None) -> Knowledge:
    """What a row of `arm` knows."""
    for row in db.rows("SELECT knowledge FROM arm WHERE id = ?", arm):
        lora = row["knowledge"]["lora"]
        return Knowledge(**{**row["knowledge"], "lora": lora and str(loras(db) / lora)})
    return NOTHING


@dataclass(frozen=True)
class Taught:
    lesson: Lesson
    knowledge: Knowledge
    rigging: int  # episodes
    training: int


@dataclass
class Arms:
    db: Database
    round: int
    settings: LearnSettings
    bases: list[Stack]
    sampler: Callable[[Knowledge], Sampler]

    def before(self, arm: str) -> Knowledge:
        sql = "SELECT arg_max(id, round) AS id FROM arms WHERE name = ? AND round < ?"
        return known(self.db, self.db.row(sql, arm, self.round)["id"])

    def curriculum(self, arm: str) -> Curriculum:
        return Curriculum(self.db, arm, self.round, self.sampler(self.before(arm)).policy.hash)

    def budget(self, names: Sequence[str]) -> int:
        """Episodes for each arm, its rigging included."""
        rigged = {"harnessed", *(name for name in names if name in RIGGED)}
        rigging = max(len(self.curriculum(arm).episodes) for arm in rigged)
        return rigging + self.settings.rollouts * len(self.bases)

    def lesson(self, arm: str, budget: int) -> tuple[Lesson, int]:
        """With what its rigging has cost."""
        stacks: list[Stack] = []
        weights: list[float] = []
        paid: list[int] = []
        rigging = 0
        if arm in (*RIGGED, "mixed"):
            rigged = self.curriculum("harnessed" if arm == "mixed" else arm)
            stacks = rigged.stacks + rigged.chains(self.settings.chains, self.sampler(NOTHING).seed)
            weights = [rigged.weight(stack) for stack in stacks]
            kept, rigging = {stack.hash for stack in stacks}, len(rigged.episodes)
            paid = [row["id"] for row in rigged.episodes if row["stack"] in kept]
        if arm in ("original", "mixed"):  # in a mix, the two halves weigh the same
            bases = [base for base in self.bases if base not in stacks]
            weights += [(sum(weights) or 1) / len(bases) for _ in bases]
            stacks += bases
        if arm == "solutions":
            stacks = self.curriculum("harnessed").helped
            weights, paid, budget = [1.0] * len(stacks), list(map(self._solved, stacks)), 0
        left = max(0, budget - rigging)
        return Lesson(arm, self.round, self.before(arm), stacks, weights, left, paid), rigging

    def teach(self, arm: str, learner: Learner, budget: int) -> Taught:
        lesson, rigging = self.lesson(arm, budget)
        knowledge, training = learner.learn(lesson) if arm != "none" else (NOTHING, 0)
        return Taught(lesson, knowledge, rigging, training)

    def save(self, taught: Taught) -> int:
        """The arm's row, which is new only if something about the arm is."""
        knowledge, name = taught.knowledge.model_dump(mode="json"), taught.lesson.arm
        if lora := taught.knowledge.lora:
            knowledge["lora"] = Path(lora).relative_to(loras(self.db)).as_posix()
        row = {
            "name": name,
            "round": self.round,
            "learner": self.settings.by,
            "stacks": [save_stack(self.db, stack) for stack in taught.lesson.stacks],
            "rigging": taught.rigging,
            "training": taught.training,
            "knowledge": knowledge,
        }
        for old in self.db.rows("FROM arms WHERE name = ? AND round = ?", name, self.round):
            if old.items() >= row.items():
                return int(old["id"])
        return self.db.insert("arm", **row)

    def _solved(self, stack: Stack) -> int:
        """The episode of a task's known solution."""
        key, benchmarks = save_stack(self.db, stack), self.sampler(NOTHING).benchmarks
        sql = "SELECT id FROM episode WHERE stack = ? AND policy = ?"
        for row in self.db.rows(sql, key, SOLUTION):
            return int(row["id"])
        actions = solution_of(stack, benchmarks) or []
        episode = play(stack, actions, benchmarks, max_steps=len(actions))
        task = benchmarks.task(stack.benchmark, stack.task)
        return save_rollout(self.db, Rollout(episode, SOLUTION), task, "training")
