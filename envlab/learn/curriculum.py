"""What each arm learns from in a round, and what its rigging has cost."""

import random
from dataclasses import dataclass
from functools import cached_property

from envlab.harness.stack import Chain, Stack, Stage
from envlab.rigger.review import WITHDRAWN
from envlab.rollout.turn import seed_of
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import load_stack

MASTERED = "mastered"
CONTROLS = ("backplay", "random")
RIGGED = ("harnessed", *CONTROLS)
# A rigger's own rounds, against one untaught policy, all belong to the first round of learning.
ROUND = "CASE WHEN taught IS NULL THEN 1 ELSE round END"


def current_round(db: Database) -> int:
    return int(db.row(f"SELECT coalesce(max({ROUND}), 1) AS n FROM iteration")["n"])


def control_of(arm: str) -> str | None:
    return arm if arm in CONTROLS else None


@dataclass
class Curriculum:
    """Of one rigged arm, whose policy in this round has the hash `policy`."""

    db: Database
    arm: str
    round: int
    policy: str

    @cached_property
    def iterations(self) -> list[Row]:
        sql = f"FROM iteration WHERE {ROUND} = ? AND control IS NOT DISTINCT FROM ? ORDER BY id"
        return self.db.rows(sql, self.round, control_of(self.arm))

    @cached_property
    def stacks(self) -> list[Stack]:
        """For each iteration its kept candidate, or else a base that is fit to learn from."""
        sql = """SELECT iteration, arg_max(stack, id) AS stack FROM candidates
                 WHERE decision = 'approved' OR (control IS NOT NULL AND verdict = 'accept')
                 GROUP BY iteration"""
        kept = {row["iteration"]: row["stack"] for row in self.db.rows(sql)}
        stacks = {}
        for row in self.iterations:
            stack = load_stack(self.db, kept.get(row["id"]) or row["base"])
            fit = row["taught"] if stack.components else row["baseline"] == "accept"
            if row["id"] in kept or (fit and row["closed"] not in ("skipped", MASTERED, WITHDRAWN)):
                stacks[stack.hash] = stack
        return list(stacks.values())

    @cached_property
    def episodes(self) -> list[Row]:
        """The rigger's rollouts. Arms that began from one baseline are each charged for it."""
        sql = """SELECT id, stack, outcome FROM episode WHERE policy = ? AND outcome <> 'error'
                 AND (purpose = 'baseline' AND list_contains(?::VARCHAR[], stack)
                      OR purpose = 'validation' AND list_contains(?::INTEGER[], iteration))
                 ORDER BY id"""
        bases, ids = ([row[key] for row in self.iterations] for key in ("base", "id"))
        return self.db.rows(sql, self.policy, bases, ids)

    def weight(self, stack: Stack) -> float:
        """Greatest for a stack that is won half of the time."""
        key = stack.hash
        outcomes = [row["outcome"] for row in self.episodes if row["stack"] == key]
        rate = (outcomes.count("won") + 1) / (len(outcomes) + 2)
        return rate * (1 - rate)

    def chains(self, count: int, seed: int) -> list[Stack]:
        rng = random.Random(seed_of(seed, self.round, "chains"))
        single = [stack for stack in self.stacks if len(list(stack.walk())) == 1]
        pairs = [rng.sample(single, 2) for _ in range(count * (len(single) > 1))]
        return list({(s := a.wrap(Chain(next=b))).hash: s for a, b in pairs}.values())

    @property
    def helped(self) -> list[Stack]:
        """The bare tasks whose known solutions the Stages drew on."""
        found = {
            part.bare().hash: part.bare()
            for stack in self.stacks
            for part in stack.walk()
            if any(isinstance(c, Stage) and c.origin == "solution" for c in part.components)
        }
        return list(found.values())
