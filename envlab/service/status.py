"""What the owner of a session is doing now."""

from enum import StrEnum, auto

from envlab.rollout.job import JobView
from envlab.store import Record


class Pace(StrEnum):
    PAUSED = auto()
    REVIEW = auto()  # runs until a new candidate waits
    RUN = auto()


class Status(Record):
    pace: Pace
    error: str | None
    jobs: dict[int, JobView]  # by iteration
    evaluating: bool  # learning and scoring have been asked for
    scoring: bool  # the policy's own score has
    progress: str  # of either
    version: int  # changes with every write to the session
    objective: str
    needs_antidote: bool  # whether that is the test of aim
    listens: bool  # whether the designer reads a person's lines
    model: str
    device: str | None  # empty until a model is loaded, and None if there is none
    speed: float  # tokens a second
    seconds_a_task: float | None


class RecipeView(Record):
    toml: str
    sizes: dict[str, str]  # the keys that can still be changed, with their values as TOML
