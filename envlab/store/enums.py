"""The fixed values of the session's columns. They are stored, so they never change."""

from enum import StrEnum, auto


class Verdict(StrEnum):
    """What code concluded about a stack: from its rollouts, or else the check that it failed."""

    ACCEPT = auto()
    TOO_HARD = auto()
    TOO_EASY = auto()
    UNDECIDED = auto()
    OFF_TARGET = auto()
    AIM_NOT_SHOWN = auto()

    ALREADY_WON = auto()
    AUDIT_FAILED = auto()
    BLOCKS_EVERYTHING = auto()
    CRASH = auto()
    DUPLICATE = auto()
    LIMIT = auto()
    NO_EFFECT = auto()
    NOT_DETERMINISTIC = auto()
    OUTCOME = auto()
    PARAMS = auto()
    RETURN_TYPE = auto()
    SIGNATURE = auto()
    STAGE_ENDS = auto()
    STAGE_REFUSED = auto()
    SYNTAX = auto()
    UNKNOWN_HOOK = auto()

    @property
    def from_rollouts(self) -> bool:
        """Whether the stack passed the checks, and so can be played and approved."""
        of_rate = Verdict.TOO_HARD, Verdict.TOO_EASY, Verdict.UNDECIDED
        return self in (Verdict.ACCEPT, *of_rate, Verdict.OFF_TARGET, Verdict.AIM_NOT_SHOWN)


class Approval(StrEnum):
    APPROVED = auto()
    REJECTED = auto()


class Decider(StrEnum):
    PERSON = auto()
    AUTO = auto()
    EDIT = auto()  # an edit rejects the candidate that it replaces
    UNDO = auto()  # an undo takes back the approvals that rested on its own


class Phase(StrEnum):
    OBSERVE = auto()
    DIAGNOSE = auto()
    WRITE = auto()
    VALIDATE = auto()
    REVIEW = auto()
    DONE = auto()

    @property
    def automatic(self) -> bool:
        """Whether the rigger has work to do in this phase."""
        return self not in (Phase.REVIEW, Phase.DONE)


class Closure(StrEnum):
    """Why an iteration ended without an approval."""

    MEETS_OBJECTIVE = "meets the objective as it is"
    NO_PROPOSAL = "the designer has nothing to try"
    WITHDRAWN = "its base was withdrawn"
    WON = "won as it is"
    NO_TEACHER = "no teacher can win it"
    SKIPPED = auto()
    MASTERED = auto()


class Purpose(StrEnum):
    BASELINE = auto()
    VALIDATION = auto()
    PLACEBO = auto()  # this and the next validate in pairs, with a hint each
    ANTIDOTE = auto()
    PROBE = auto()  # an agent designer asked for it
    SUPERVISED = auto()  # a teacher stops it at its mistake, so no rate counts it
    STRESS = auto()  # of a stress table on training tasks. No learner counts these
    TRAINING = auto()
    EVALUATION = auto()
    MANUAL = auto()  # no rate, diagnosis or learner counts these


class Arm(StrEnum):
    """What a policy learns from. Results list the arms in this order."""

    NONE = auto()
    ORIGINAL = auto()
    HARNESSED = auto()
    MIXED = auto()
    SOLUTIONS = auto()
    BACKPLAY = auto()
    RANDOM = auto()
    UNSTAGED = auto()
    IMPORTED = auto()

    @property
    def control(self) -> "Arm | None":
        """Itself, if a control designer writes its stacks."""
        return self if self in (Arm.BACKPLAY, Arm.RANDOM) else None

    @property
    def rigged(self) -> bool:
        """Whether it has iterations of its own."""
        return self is Arm.HARNESSED or self.control is not None
