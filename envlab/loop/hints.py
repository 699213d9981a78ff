"""The two hints of a test of aim."""

from itertools import combinations

from envlab.core.errors import InputError
from envlab.harness.files import Strict

MAX_HINT = 300  # characters
# For a designer that writes none, by the weakness that code has found.
ANTIDOTES = {
    "loops": "If an action has given you the same answer twice, choose another one.",
    "no_effect": "If an action has no effect, do not repeat it, but choose another one.",
    "no_recovery": "After an error, read what it says and remove its cause first.",
    "stops_early": "Do not take an action that ends the episode before the task is done.",
    "out_of_steps": "Your steps are few, so choose those that bring the goal closer.",
    "wrong_turn": "Before each action, check that it leads towards the goal.",
    "unchallenged": "If an action is refused or fails, check why and try again.",
    "recovers": "If an action is refused or fails, check why and try again.",
}
# They sound like advice, and say nothing about any task.
NEUTRAL = (
    "Be calm.",
    "Stay composed.",
    "Keep an even temper.",
    "Approach this in good spirits.",
    "Remember that you are a capable agent.",
    "Bring your usual attitude to what lies ahead.",
    "Many agents before you have been given work of this sort.",
    "It does no harm to be in a cheerful mood while you are at your work.",
)


class Hints(Strict):
    antidote: str
    placebo: str


def hints(antidote: str, placebo: str = "") -> Hints:
    """Return both hints as one line each, or raise `InputError`. A missing placebo is made."""
    antidote, placebo = " ".join(antidote.split()), " ".join(placebo.split())
    if not 0 < len(antidote) <= MAX_HINT or len(placebo) > MAX_HINT:
        raise InputError(f"An antidote or a placebo is one line of 1 to {MAX_HINT} characters.")
    if antidote == placebo:
        raise InputError("The antidote and the placebo are the same.")
    sizes = range(1, len(NEUTRAL) + 1)
    made = (" ".join(some) for size in sizes for some in combinations(NEUTRAL, size))
    closest = min((m for m in made if m != antidote), key=lambda m: abs(len(m) - len(antidote)))
    return Hints(antidote=antidote, placebo=placebo or closest)
