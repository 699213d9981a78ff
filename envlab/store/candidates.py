"""Candidates, their verdicts, and the decisions on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from envlab.core.rate import Rate
from envlab.core.records import Action
from envlab.harness.stack import Stack
from envlab.store import stacks, support
from envlab.store.aims import Aim, Chance
from envlab.store.database import Database, Record
from envlab.store.enums import Approval, Arm, Decider, Verdict
from envlab.store.iterations import STANDING
from envlab.store.support import Support

APPROVED = "c.decision = 'approved' AND c.control IS NULL AND NOT c.outdated"
WAITING = """c.verdict = 'accept' AND c.decision IS NULL AND c.control IS NULL AND NOT c.outdated
             AND c.iteration IN (SELECT id FROM iterations WHERE NOT approved AND closed IS NULL)"""

IMPORTED = "imported"  # the way of a stack that a person brought
PERSON = "person"  # the author of those, and of edits and forks
# Candidates that are equal in these make one review card.
CARD = "outdated, control, round, verdict, decision, waiting, card, if(card IS NULL, id, 0)"


@dataclass(frozen=True)
class Problem:
    code: str
    message: str


@dataclass(frozen=True)
class Proof:
    """Actions that win through the stack under this seed."""

    actions: list[Action]
    seed: int


@dataclass(frozen=True)
class Report:
    """What the checks that need no model found."""

    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    proof: Proof | None = None  # without one, solvability is unknown
    bites: tuple[tuple[int, int, str], ...] = ()  # episode, step and layer of each first change
    chance: Chance | None = None  # this and the rest are known once it has been played
    given: tuple[int, int] | None = None  # the steps that its Stages save, and the solution's
    random: Rate | None = None  # how often a random policy wins it


@dataclass(frozen=True)
class Proposal:
    """One idea for a task. The loop searches its strengths for one that is accepted."""

    # The idea at one strength or several, easiest first. Each wraps the task's base.
    variants: Sequence[Stack]
    # Why it should help, for the person who reviews it.
    rationale: str
    # The index of the variant to try first.
    first: int = 0
    # A word for how it was made, by which reviews can be filtered.
    way: str = "own"
    # Proposals of one round that name the same card are reviewed together, and are not revised.
    card: str | None = None
    support: Support | None = None

    def __post_init__(self) -> None:
        stacks = self.variants if isinstance(self.variants, list | tuple) else []
        if not stacks or not all(isinstance(stack, Stack) for stack in stacks):
            raise TypeError("a Proposal's variants are a list of at least one Stack")
        if not 0 <= self.first < len(stacks):
            raise ValueError(f"a Proposal has no variant {self.first}")


class Trial(Record):
    """The verdict on one strength of a candidate."""

    stack: str
    verdict: Verdict
    wins: int
    n: int
    aim: Aim | None = None  # if it was tested

    @property
    def rate(self) -> Rate:
        return Rate(self.wins, self.n)


class Candidate(Record):
    id: int
    iteration: int
    task: str
    round: int  # this and the next are its iteration's
    depth: int
    control: Arm | None
    attempt: int
    author: str
    way: str
    card: str | None
    rationale: str
    variants: tuple[str, ...]
    first: int
    stack: str  # the variant that the verdict is about
    body: Stack
    at_least: int  # rollouts that a person asked for
    verdict: Verdict | None
    detail: str | None
    trials: tuple[Trial, ...]
    report: Report
    wins: int
    rollouts: int
    decision: Approval | None
    decided_by: Decider | None
    reason: str | None
    override: bool
    waiting: bool  # for a person's decision
    weakness: str | None
    outdated: bool
    created: datetime

    @property
    def rate(self) -> Rate:
        return Rate(self.wins, self.rollouts)

    @property
    def aim(self) -> Aim | None:
        return self.trials[-1].aim if self.trials else None

    @property
    def open(self) -> bool:
        """Whether it has been played, and a person can still decide on it."""
        played = bool(self.verdict and self.verdict.from_rollouts)
        return played and not (self.decision or self.control)

    @property
    def replaced(self) -> bool:
        """Whether an edit has taken its place."""
        return self.decided_by is Decider.EDIT

    @property
    def accepted(self) -> bool:
        return self.verdict is Verdict.ACCEPT


class Listed(Candidate):
    """The first candidate of a review card."""

    candidates: int  # on that card


def propose(db: Database, iteration: int, attempt: int, author: str, proposal: Proposal) -> int:
    """Store a candidate that has no verdict yet, and return its id."""
    with db.transaction():
        hashes = [stacks.save(db, stack) for stack in proposal.variants]
        number = db.insert(
            "candidate",
            iteration=iteration,
            attempt=attempt,
            author=author,
            way=proposal.way,
            rationale=proposal.rationale,
            card=proposal.card,
            variants=hashes,
            first=proposal.first,
            stack=hashes[proposal.first],
        )
        if proposal.support:
            support.save(db, iteration, number, proposal.support)
        return number


def judge(db: Database, number: int, trials: list[Trial], report: Report, detail: str) -> None:
    """Store a candidate's verdict, which is that of its last trial."""
    found = {"stack": trials[-1].stack, "verdict": trials[-1].verdict, "detail": detail}
    db.update("candidate", number, trials=trials, report=vars(report), **found)


def reopen(db: Database, number: int, at_least: int) -> None:
    """Withdraw a candidate's verdict until it has this many rollouts."""
    db.update("candidate", number, verdict=None, at_least=at_least)


def restore_verdicts(db: Database) -> None:
    """Give each candidate that still waits for more rollouts the verdict that it had before."""
    waits = "verdict IS NULL AND at_least > 0"
    if db.values(f"SELECT id FROM candidate WHERE {waits}"):
        last = "trials->>'$[#-1].verdict'"
        db.execute(f"UPDATE candidate SET verdict = {last}, at_least = 0 WHERE {waits}")


def decide(
    db: Database,
    candidate: Candidate,
    decision: Approval | None,
    by: Decider,
    reason: str | None = None,
) -> None:
    """Store a decision, marked as an override if it goes against the verdict. None undoes."""
    against = Approval.REJECTED if candidate.accepted else Approval.APPROVED
    columns = {"decision": decision, "reason": reason, "decided_by": by}
    override = decision is against and by is not Decider.EDIT
    db.insert("decision", candidate=candidate.id, override=override, **columns)


def get(db: Database, number: int) -> Candidate:
    """Return a candidate, or raise `InputError`."""
    return db.record(Candidate, f"candidate {number}", _sql("c.id = ?"), number)


def of_iteration(db: Database, iteration: int) -> list[Candidate]:
    """Return an iteration's candidates, oldest first."""
    return _select(db, "c.iteration = ?", iteration)


def for_review(db: Database) -> list[Listed]:
    """Return all cards: those that wait for a person, oldest first, then the newest."""
    cards = _cards(db, "NOT c.outdated")
    return sorted(cards, key=lambda card: (0, card.id) if card.waiting else (1, -card.id))


def waiting(db: Database) -> list[Listed]:
    """Return the cards that need a person's decision, oldest first."""
    return _cards(db, WAITING)


def waiting_alone(db: Database) -> list[Listed]:
    """Return those of the waiting cards that no further task can join."""
    return _cards(db, f"{WAITING} AND c.card IS NULL")


def on_card(db: Database, number: int) -> list[Candidate]:
    """Return the candidates that are reviewed together with this one, oldest first."""
    sql = f"""FROM ({_sql("true")})
              QUALIFY bool_or(id = ?) OVER (PARTITION BY {CARD}) ORDER BY id"""
    return db.records(Candidate, sql, number)


def imported(db: Database) -> set[str]:
    """Return the hashes of the stacks that were brought as candidates, and still stand."""
    sql = f"""SELECT variants->>first FROM candidate WHERE way = '{IMPORTED}'
              AND iteration IN (SELECT id FROM iteration WHERE {STANDING})"""
    return set(db.values(sql))


def last_decided(db: Database) -> list[int]:
    """Return the candidates of a person's last decision that stands. One write has one time."""
    sql = f"""WITH latest AS (FROM decision QUALIFY id = max(id) OVER (PARTITION BY candidate))
              SELECT candidate FROM latest WHERE decided_by = 'person' AND decision IS NOT NULL
                AND candidate IN (SELECT id FROM candidate WHERE iteration IN
                                     (SELECT id FROM iteration WHERE {STANDING}))
              QUALIFY created = arg_max(created, id) OVER () ORDER BY id"""
    return db.values(sql)


def approved(db: Database) -> list[Candidate]:
    """Return the approved candidates, oldest first."""
    return _select(db, APPROVED)


def kept(db: Database, iterations: list[int]) -> list[Candidate]:
    """Return those that an arm learns from: the approved ones, and a control's accepted ones."""
    fit = f"{APPROVED} OR c.control IS NOT NULL AND c.verdict = 'accept'"
    return _select(db, f"list_contains(?::INTEGER[], c.iteration) AND ({fit})", iterations)


def _select(db: Database, where: str, *params: Any) -> list[Candidate]:
    return db.records(Candidate, _sql(where), *params)


def _cards(db: Database, where: str) -> list[Listed]:
    sql = f"""SELECT *, count(*) OVER card AS candidates FROM ({_sql(where)})
              WINDOW card AS (PARTITION BY {CARD}) QUALIFY id = min(id) OVER card ORDER BY id"""
    return db.records(Listed, sql)


def _sql(where: str) -> str:
    return f"""SELECT c.*, s.body, d.weakness, coalesce({WAITING}, false) AS waiting
               FROM candidates c JOIN stack s ON s.hash = c.stack
               LEFT JOIN diagnosis d USING (iteration) WHERE {where} ORDER BY c.id"""
