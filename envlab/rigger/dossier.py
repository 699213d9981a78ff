"""What the session knows about one iteration, gathered for the designer and the checks."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from envlab.core.rate import Rate
from envlab.harness.game import Episode
from envlab.harness.stack import Contract, Stack, Stage
from envlab.rigger.case import Diagnosis, Past, Trial
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import load_episode, load_stack

MAX_WINS = 3


@dataclass
class Dossier:
    db: Database
    iteration: Row
    policy: str

    @cached_property
    def base(self) -> Stack:
        return load_stack(self.db, self.iteration["base"])

    @cached_property
    def baseline(self) -> dict[int, Episode]:
        sql = """SELECT id FROM episode WHERE purpose = 'baseline' AND stack = ? AND policy = ?
                 AND outcome <> 'error' ORDER BY id"""
        found = self.db.rows(sql, self.base.hash, self.policy)
        return {row["id"]: load_episode(self.db, row["id"]) for row in found}

    @property
    def rate(self) -> Rate:
        return Rate.of(episode.outcome for episode in self.baseline.values())

    def diagnosis(self) -> Diagnosis | None:
        sql = "SELECT weakness, text, fact, cites FROM diagnosis WHERE iteration = ?"
        return next((Diagnosis(**row) for row in self.db.rows(sql, self.iteration["id"])), None)

    def past(self) -> list[Past]:
        sql = "FROM candidates WHERE iteration = ? AND verdict IS NOT NULL ORDER BY id"
        return [
            Past(
                load_stack(self.db, row["stack"]),
                row["way"],
                row["verdict"],
                row["detail"],
                row["reason"],
                [
                    self._trial(row["id"], trial)
                    for trial in row["trials"]
                    if trial["verdict"] != "duplicate"
                ],
                fired(self.db, row["id"], row["stack"]),
            )
            for row in self.db.rows(sql, self.iteration["id"])
        ]

    def _trial(self, candidate: int, trial: Row) -> Trial:
        sql = """SELECT arg_min(id, length) AS id FROM episode
                 WHERE candidate = ? AND stack = ? AND outcome = 'won'"""
        win = self.db.row(sql, candidate, trial["stack"])["id"]
        stack, rate = load_stack(self.db, trial["stack"]), Rate(trial["wins"], trial["n"])
        return Trial(stack, trial["verdict"], rate, win and load_episode(self.db, win))

    def own_wins(self) -> list[Stage]:
        """The policy's shortest wins on the base, as they were or after Stages."""
        sql = """SELECT id FROM episode WHERE iteration = ? AND outcome = 'won'
                 QUALIFY row_number() OVER (PARTITION BY stack ORDER BY length, id) = 1"""
        ids = [row["id"] for row in self.db.rows(sql, self.iteration["id"])]
        episodes = [*self.baseline.values(), *(load_episode(self.db, number) for number in ids)]
        wins = []
        for episode in (episode for episode in episodes if episode.outcome == "won"):
            added = episode.stack.components[len(self.base.components) :]
            stages = [component for component in added if isinstance(component, Stage)]
            if episode.stack == self.base.wrap(*stages):
                own = [s.sent for s in episode.steps if s.blocked is None and not s.refused]
                helped = any(stage.origin == "solution" for stage in stages)
                actions = (*(a for stage in stages for a in stage.actions), *own)
                wins.append(Stage(actions=actions, origin="solution" if helped else "episode"))
        return sorted(wins, key=lambda win: len(win.actions))[:MAX_WINS]

    def approved(self) -> list[Contract]:
        sql = "SELECT stack FROM candidates WHERE decision = 'approved' AND task <> ? ORDER BY id"
        stacks = [load_stack(self.db, row["stack"]) for row in self.db.rows(sql, self.base.task)]
        return [c for stack in stacks for c in stack.components if isinstance(c, Contract)]


def fired(db: Database, candidate: int, stack: str) -> dict[str, int]:
    """How often each hook changed something in a candidate's rollouts."""
    episodes = "FROM episode WHERE candidate = ? AND stack = ?"
    starts = db.rows(f"SELECT id, start->'changes' AS changes {episodes}", candidate, stack)
    ids = [row["id"] for row in starts] or [0]
    sql = "SELECT changes FROM step WHERE episode BETWEEN ? AND ? AND list_contains(?, episode)"
    rows = starts + db.rows(sql, min(ids), max(ids), ids)
    return Counter(f"{c['layer']}: {c['hook']}" for row in rows for c in row["changes"])
