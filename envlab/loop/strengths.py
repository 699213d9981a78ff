"""Keeps each stack at the strength at which the policy wins it some of the time."""

from dataclasses import dataclass, field

from envlab import store
from envlab.core.rate import Rate
from envlab.harness.stack import Contract, Stack, Stage
from envlab.rigger.designers.variants import prefixes, strengths
from envlab.store import Candidate, Database
from envlab.store.candidates import MISTAKE

LOW, HIGH = 0.25, 0.75


@dataclass
class Strengths:
    variants: dict[str, list[Stack]]  # by the lesson's stack, easiest first
    levels: dict[str, int] = field(default_factory=dict)  # those that have moved

    def current(self, stack: Stack) -> Stack:
        """Return the variant of a stack that is to be played now."""
        key = stack.hash
        return self.variants[key][self.levels[key]] if key in self.levels else stack

    def follow(self, stack: Stack, rate: Rate) -> None:
        """Move one variant harder after mostly wins, and one easier after mostly losses."""
        if (variants := self.variants.get(stack.hash)) and rate.n:
            level, won = variants.index(self.current(stack)), rate.wins / rate.n
            if won >= HIGH:
                self.levels[stack.hash] = min(level + 1, len(variants) - 1)
            elif won <= LOW:
                self.levels[stack.hash] = max(level - 1, 0)


def of_candidate(db: Database, one: Candidate) -> list[Stack]:
    """Return a candidate's strengths, easiest first. A Stage's end with the stack inside it."""
    stacks = [store.stacks.load(db, key) for key in one.variants]
    stage, inner = one.body.components[-1], one.body.components[:-1]
    if isinstance(stage, Stage) and one.strategy in (MISTAKE, "prefix"):
        base = one.body.bare().wrap(*inner)
        if one.strategy == MISTAKE and one.report.proof:
            path = (*stage.actions, *one.report.proof.actions)
            lengths = range(len(path) - 1, 0 if stage.actions else -1, -1)
            stacks = [base.wrap(Stage(actions=path[:n], origin="episode")) for n in lengths]
        stacks.append(base)
    return stacks


def of_approved(db: Database) -> dict[str, list[Stack]]:
    """Return the strengths of each approved stack."""
    return {one.stack: of_candidate(db, one) for one in store.candidates.approved(db)}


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
