"""One line of `envlab doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Checkup:
    name: str
    ok: bool
    required: bool  # the demo, or the recipe that was named, cannot run without it
    detail: str
