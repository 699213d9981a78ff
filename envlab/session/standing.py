"""Keeps a session's work true to what it plays now: sets aside what is outdated, begins what lacks.

Nothing is deleted. Outdated work is taken up again when all that it rested on is as it was.
"""

from dataclasses import dataclass, field
from functools import cache

from envlab import store
from envlab.core.groups import grouped
from envlab.core.text import counted
from envlab.loop.review import Idea, Review
from envlab.recipe.recipe import Recipe
from envlab.session import adoption, growth
from envlab.session.versions import Versions
from envlab.store import Approval, Closure, Database, Iteration
from envlab.store.candidates import IMPORTED, Proposal
from envlab.store.iterations import NewIteration
from envlab.store.versions import UNKNOWN

NAMED = 4  # changes, in a notice


@dataclass
class Standing:
    db: Database
    review: Review
    versions: Versions
    _unfit: set[int] = field(default_factory=set)  # iterations with an episode of another version

    def settle(self, recipe: Recipe) -> list[str]:
        """Do all that follows from the changes since the session last played, and say what."""
        db = self.db
        with db.transaction():
            stacks = store.versions.played_stacks(db)
            current = self.versions.of_playable(stacks)
            changed = self.versions.record([stacks[key] for key in current])
            changed += [n for n in adoption.adopt(db, self.versions, current) if n not in changed]
            store.versions.give_episodes(db, {} if changed else current)
            self.give_versions(played_on_these=not changed)
            self._unfit = store.versions.iterations_on_other_versions(db, current.values())

            approved = {candidate.id for candidate in store.candidates.approved(db)}
            episodes = store.versions.mark_episodes(db, current.values())
            set_aside = self._set_aside(recipe)
            growth.add_tasks(db, self.versions.benchmarks, recipe, self.begin)
            self._bring_again()
            approved -= {candidate.id for candidate in store.candidates.approved(db)}
        if episodes or any(iteration.policy for iteration in set_aside):
            return [_notice(changed, episodes, len(approved))]
        return []

    def rewind(self) -> None:
        """Go back to before the first round's learning."""
        with self.db.transaction():
            store.versions.rewind(self.db)
            self._bring_again()

    def begin(self, wanted: list[NewIteration]) -> None:
        """Begin iterations. Where an outdated one has done the same work, take that up."""
        self.versions.record([new.base for new in wanted])
        with self.db.transaction():
            outdated = grouped(store.iterations.outdated(self.db), lambda old: old.task)
            for new in wanted:
                if same := self._same_work(new, outdated.get(new.base.task, [])):
                    self._take_up(same, new.taught)
                    continue
                version = self.versions.of(new.base.bare())
                versions = {"version": version, "designer": self.versions.designer}
                self.review.begin(new.model_copy(update=versions))

    def give_versions(self, played_on_these: bool = True) -> None:
        """Give the current versions to the iterations that have none yet."""
        with self.db.transaction():
            for iteration in store.iterations.every(self.db):
                if iteration.version is None:
                    is_current = played_on_these or iteration.policy is None
                    version = self.versions.of_task_under(iteration.base) if is_current else None
                    store.iterations.update(self.db, iteration.id, version=version or UNKNOWN)
                designer = self.versions.designer_of(iteration)
                if designer and iteration.designer is None:
                    store.iterations.update(self.db, iteration.id, designer=designer)

    def _set_aside(self, recipe: Recipe) -> list[Iteration]:
        """Mark the iterations that no longer hold as outdated, and return them."""

        @cache
        def selected(round: int) -> set[str]:
            return {task.id for task in recipe.round_tasks(self.versions.benchmarks, round)}

        def line(iteration: Iteration) -> int | str:
            """A task's iterations build on each other, so they go together."""
            return iteration.id if iteration.imported else iteration.task

        standing = store.iterations.every(self.db)
        broken = {
            line(iteration)
            for iteration in standing
            if not self._holds(iteration)
            or not (iteration.imported or iteration.task in selected(iteration.round))
        }
        gone = [iteration for iteration in standing if line(iteration) in broken]
        if gone:
            store.versions.set_outdated(self.db, [iteration.id for iteration in gone], True)
            store.versions.rewind(self.db)
        return gone

    def _holds(self, iteration: Iteration) -> bool:
        """Return whether all that an iteration has played on is as it was."""
        if iteration.id in self._unfit or iteration.version != self.versions.of_task_under(
            iteration.base
        ):
            return False
        designers = {iteration.designer, self.versions.designer_of(iteration)} - {None}
        return len(designers) < 2

    def _same_work(self, new: NewIteration, outdated: list[Iteration]) -> list[Iteration]:
        """Return the latest iteration that `new` would repeat, with the deeper ones upon it."""
        if new.closed or not outdated:
            return []
        knowledge = store.arms.knowledge(self.db, new.taught)
        fitting = [
            old
            for old in reversed(outdated)
            if old.control is new.control
            and old.round == new.round
            and old.closed not in (Closure.WITHDRAWN, Closure.MASTERED)
            and not old.imported
            and self._holds(old)
            and store.arms.knowledge(self.db, old.taught) == knowledge
        ]
        found: list[Iteration] = []
        bases = {new.base.hash}
        while True:
            depth = new.depth + len(found)
            same = [old for old in fitting if old.depth == depth and old.base in bases]
            found += same[:1]
            if not same or new.taught is not None:
                return found
            candidates = store.candidates.of_iteration(self.db, same[0].id)
            bases = {kept.stack for kept in candidates if kept.decision is Approval.APPROVED}

    def _take_up(self, iterations: list[Iteration], taught: int | None) -> None:
        store.versions.set_outdated(self.db, [iteration.id for iteration in iterations], False)
        for iteration in iterations:
            store.iterations.update(self.db, iteration.id, taught=taught)
            candidates = store.candidates.of_iteration(self.db, iteration.id)
            if not iteration.imported and not any(candidate.card for candidate in candidates):
                store.iterations.update(self.db, iteration.id, max_attempts=self.review.attempts)

    def _bring_again(self) -> None:
        """See that each stack which a person has brought has a verdict that holds, or gets one."""
        db = self.db
        brought = [
            iteration
            for iteration in store.iterations.outdated(db)
            if iteration.imported and iteration.closed is not Closure.WITHDRAWN
        ]

        def can_stand(iteration: Iteration) -> bool:
            return iteration.taught is None and self._holds(iteration)

        for iteration in sorted(brought, key=can_stand, reverse=True):
            candidate = store.candidates.of_iteration(db, iteration.id)[0]
            variants = [store.stacks.load(db, key) for key in candidate.variants]
            stack = variants[candidate.first]
            if stack.hash in store.candidates.imported(db) or not self.versions.is_for_training(
                stack
            ):
                continue
            if can_stand(iteration):
                self._take_up([iteration], None)
                continue
            support = store.support.of_candidate(db, iteration.id, candidate.id)
            proposal = Proposal(
                variants, candidate.rationale, first=candidate.first, way=IMPORTED, support=support
            )
            self.review.bring([Idea(iteration.kind, proposal)])


def _notice(changed: list[str], episodes: int, approvals: int) -> str:
    named = ", ".join(changed[:NAMED]) or "which files or tasks there are"
    if changed[NAMED:]:
        named += f" and {len(changed) - NAMED} more"
    outdated = counted(episodes, "episode")
    if approvals:
        outdated += f" and {counted(approvals, 'approval')}"
    return (
        f"Changed since this session last played: {named}. What rested on that is played afresh. "
        f"The earlier {outdated} stay in the file as outdated, "
        "and count again if you change it back."
    )
