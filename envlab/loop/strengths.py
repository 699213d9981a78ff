"""Keeps each stack at the strength at which the policy wins it some of the time."""

from dataclasses import dataclass, field

from envlab import store
from envlab.core.rate import Rate
from envlab.harness.stack import Contract, Stack, Stage
from envlab.loop.variants import prefixes, strengths
from envlab.store import Candidate, Database

LOW = 0.25
HIGH = 0.75


@dataclass
class Strengths:
    variants: dict[str, list[Stack]]  # by the lesson's stack, easiest first
    levels: dict[str, int] = field(default_factory=dict)  # those that have moved

    def current(self, stack: Stack) -> Stack:
        """Return the variant of a stack that is to be played now."""
        if stack.hash not in self.levels:
            return stack
        return self.variants[stack.hash][self.levels[stack.hash]]

    def follow(self, stack: Stack, rate: Rate) -> None:
        """Move one variant harder after mostly wins, and one easier after mostly losses."""
        variants = self.variants.get(stack.hash)
        if not variants or not rate.n:
            return
        level = variants.index(self.current(stack))
        won = rate.wins / rate.n
        if won >= HIGH:
            self.levels[stack.hash] = min(level + 1, len(variants) - 1)
        elif won <= LOW:
            self.levels[stack.hash] = max(level - 1, 0)


def of_candidate(db: Database, candidate: Candidate) -> list[Stack]:
    """Return a candidate's strengths, easiest first.

    A Stage that was cut from an episode or a solution is hardest when it is left out. If a teacher
    has won it in place of the policy, it also gets easier along that win.
    """
    stacks = [store.stacks.load(db, key) for key in candidate.variants]
    *inner, stage = candidate.body.components
    if not isinstance(stage, Stage) or stage.origin not in ("episode", "solution"):
        return stacks
    base = candidate.body.bare().wrap(*inner)
    proof = candidate.report.proof
    if proof and not candidate.rollouts:
        whole = stage.model_copy(update={"actions": (*stage.actions, *proof.actions)})
        stacks = prefixes(base, whole)
        if not stage.actions:
            stacks.append(candidate.body)
    return [*stacks, base]


def of_approved(db: Database) -> dict[str, list[Stack]]:
    """Return the strengths of each approved stack."""
    approved = store.candidates.approved(db)
    return {candidate.stack: of_candidate(db, candidate) for candidate in approved}


def of_stack(stack: Stack) -> list[Stack]:
    """Return the strengths that a stack's outermost component shows by itself, easiest first."""
    base = stack.bare().wrap(*stack.components[:-1])
    match stack.components:
        case (*_, Contract() as contract):
            variants, own = strengths(base, contract)
            return [*variants[:own], stack, *variants[own + 1 :]]
        case (*_, Stage(origin="solution") as stage):
            return [stack, *prefixes(base, stage), base]
    return [stack]
