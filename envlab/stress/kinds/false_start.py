"""The condition of a start in the middle of someone else's mistake."""

import random

from envlab.core.records import Action
from envlab.harness.stack import Stage
from envlab.loop.probes import verb
from envlab.stress.kind import ConditionKind, Laid, Spot
from envlab.stress.mistakes import mistakes_at, ways_after
from envlab.stress.reference import Reference

MOST_WRONG = 3  # steps
TRIES = 3  # of actions, for one wrong step


class FalseStart(ConditionKind):
    name = "false_start"
    summary = "Someone else has begun the task, and has gone wrong."
    advice = "If you are stuck or at a dead end, undo the mistake, or reset and start over."
    is_stage = True
    explores = True

    def spots(self, reference: Reference) -> list[Spot]:
        return [
            Spot(place, strength)
            for place in reference.verbs
            for strength in range(1, MOST_WRONG + 1)
            if reference.first(place) + strength <= len(reference.path)
        ]

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        path = reference.path
        last = len(path) - spot.strength
        starts = [n for n, action in enumerate(path[: last + 1]) if verb(action) == spot.place]
        for start in rng.sample(starts, min(TRIES, len(starts))):
            if wrong := _wrong_steps(reference, start, spot.strength, rng):
                stage = Stage(actions=(*path[:start], *wrong), origin="episode")
                return Laid((stage,), ways_after(reference, stage.actions))
        return None


def _wrong_steps(
    reference: Reference, start: int, count: int, rng: random.Random
) -> list[Action] | None:
    """Return steps like the reference's own from `start` on, which do other things."""
    done = reference.path[:start]
    for right in reference.path[start : start + count]:
        wrong = mistakes_at(reference, done, instead_of=right)
        if reference.is_listed:
            wrong = [action for action in wrong if verb(action) == verb(right)]
        for action in rng.sample(wrong, min(TRIES, len(wrong))):
            steps, _ = reference.look([*done, action])
            if len(steps) > len(done) and not (steps[-1].refused or steps[-1].ends):
                done.append(action)
                break
        else:
            return None
    return done[start:]
