"""Which learners `envlab train` uses, and how much they play."""

from dataclasses import dataclass

from envlab.learners.grpo.settings import TrainSettings
from envlab.loop.settings import LearnSettings

STEPS = 20  # of GRPO, by default


@dataclass(frozen=True)
class Training:
    learn: LearnSettings
    steps: int  # of GRPO
    practice: int | None  # episodes, or None for as many as a round has


def training(learn: LearnSettings, train: TrainSettings, steps: int | None) -> Training:
    """Return the learners without skills. GRPO joins if it is asked for, or none is left."""
    learners = [name for name in learn.learners if name != "skills"]
    if "grpo" not in learners and (steps or not learners):
        learners.append("grpo")
    learn = learn.model_copy(update={"by": "+".join(learners)})
    if "grpo" not in learners:
        return Training(learn, steps=0, practice=None)
    steps = steps or STEPS
    return Training(learn, steps=steps, practice=steps * train.episodes)
