"""The band, for a weakness that the user has put into words. No task is passed over."""

from dataclasses import replace

from pydantic import Field

from envlab.criteria.band import Band, BandSettings
from envlab.loop.task_run import Evidence, TaskRun


class WeaknessSettings(BandSettings):
    weakness: str | None = Field(None, max_length=500)
    """A weakness in your own words, for the objective `weakness`."""


class NamedWeakness(Band):
    Settings = WeaknessSettings
    settings: WeaknessSettings

    @property
    def weakness(self) -> str | None:
        return self.settings.weakness

    def observe(self, task: TaskRun) -> Evidence:
        return replace(super().observe(task), closed=None)

    def check_recipe(self) -> None:
        if not self.weakness:
            raise ValueError('objective = "weakness" and weakness = "a sentence" go together')
