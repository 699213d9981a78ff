"""The one vocabulary of weaknesses, and those of them that code finds in any episodes."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from envlab.core.groups import grouped
from envlab.harness.game import Episode
from envlab.harness.layer import Step
from envlab.store.designer import Cite

LOOP = 3  # the same action and answer this often make a loop
AFTER_A_SETBACK = "If an action is refused or fails, check why and try again."
TOWARDS_THE_GOAL = "Before each action, check that it leads towards the goal."


@dataclass(frozen=True)
class Weakness:
    fact: str  # completes "It ..."
    antidote: str  # advice against it, for a proposer that writes none
    in_one_loss: bool = False  # whether one lost episode shows it, with nothing to compare


WEAKNESSES = {
    "loops": Weakness(
        "repeats an action and gets the same answer",
        "If an action has given you the same answer twice, choose another one.",
        in_one_loss=True,
    ),
    "no_effect": Weakness(
        "takes actions that have no effect",
        "If an action has no effect, do not repeat it, but choose another one.",
        in_one_loss=True,
    ),
    "no_recovery": Weakness(
        "follows an error with another error",
        "After an error, read what it says and remove its cause first.",
        in_one_loss=True,
    ),
    "stops_early": Weakness(
        "ends the episode before the task is done",
        "Do not take an action that ends the episode before the task is done.",
        in_one_loss=True,
    ),
    "out_of_steps": Weakness(
        "runs out of steps",
        "Your steps are few, so choose those that bring the goal closer.",
        in_one_loss=True,
    ),
    "wrong_turn": Weakness("leaves the path of its own win", TOWARDS_THE_GOAL),
    "unchallenged": Weakness("wins without meeting a setback", AFTER_A_SETBACK),
    "recovers": Weakness("wins in spite of a setback", AFTER_A_SETBACK),
    # Only a teacher's way to win shows these.
    "dead_end": Weakness("takes an action after which the teacher cannot win", TOWARDS_THE_GOAL),
    "setback": Weakness(
        "takes an action after which the teacher's way no longer wins, only a longer one",
        TOWARDS_THE_GOAL,
    ),
    "wanders": Weakness(
        "wastes its steps, on actions that bring a win no closer", TOWARDS_THE_GOAL
    ),
}


@dataclass(frozen=True)
class Finding:
    """A weakness that some episodes show."""

    weakness: str
    fact: str
    cites: tuple[Cite, ...]  # each of those episodes, with the first step that shows it


def findings(episodes: dict[int, Episode]) -> list[Finding]:
    """Return the weaknesses, the most widespread first. Errors are left out."""
    played = {
        number: episode
        for number, episode in episodes.items()
        if episode.outcome != "error" and episode.steps
    }
    win = played.get(shortest_win(played) or 0)
    first_steps: dict[str, dict[int, int]] = {weakness: {} for weakness in WEAKNESSES}
    for number, episode in played.items():
        for weakness, step in _signs(episode, win):
            first_steps[weakness].setdefault(number, step)
    found = []
    for weakness, steps in first_steps.items():
        if steps:
            fact = f"In {len(steps)} of {len(played)} episodes it {WEAKNESSES[weakness].fact}."
            found.append(Finding(weakness, fact, tuple(steps.items())))
    found = [*_reasons(played), *found]
    return sorted(found, key=lambda finding: -len(finding.cites))


def telling(found: list[Finding]) -> list[Finding]:
    """Return the findings without one that is true of every loss, unless there is no other."""
    empty = says_nothing([finding.weakness for finding in found])
    return [finding for finding in found if finding.weakness not in empty] or found


def says_nothing(weaknesses: Collection[str]) -> set[str]:
    """Return those that only restate a loss. One that does not run out of steps stops early."""
    return set() if "out_of_steps" in weaknesses else {"stops_early"}


def antidote_of(weakness: str) -> str:
    """Return advice against a weakness, which may be a verifier's reason."""
    return WEAKNESSES[weakness].antidote if weakness in WEAKNESSES else TOWARDS_THE_GOAL


def shortest_win(episodes: dict[int, Episode]) -> int | None:
    """Return the id of the shortest win, if there is one."""
    wins = [number for number, episode in episodes.items() if episode.outcome == "won"]
    return min(wins, key=lambda number: len(episodes[number].steps), default=None)


def clearest_loss(episodes: dict[int, Episode], found: list[Finding]) -> int | None:
    """Return the id of the loss that shows the most weaknesses."""
    cited = Counter(number for finding in found for number, _ in finding.cites)
    losses = [n for n, episode in episodes.items() if episode.outcome in ("lost", "truncated")]
    return max(losses, key=lambda number: cited[number], default=None)


def _reasons(episodes: dict[int, Episode]) -> Iterator[Finding]:
    """Yield each reason that the verifier has given for a loss."""
    with_reason = [number for number, episode in episodes.items() if episode.reason]
    for reason, own in grouped(with_reason, lambda number: episodes[number].reason or "").items():
        fact = f'In {len(own)} of {len(episodes)} episodes the verifier says: "{reason}".'
        yield Finding(reason, fact, tuple((n, len(episodes[n].steps)) for n in own))


def _signs(episode: Episode, win: Episode | None) -> Iterator[tuple[str, int]]:
    """Yield each weakness with each step that shows it."""
    answers: Counter[tuple[str, str]] = Counter()
    seen_before = episode.start.made.text
    failed_before = False
    for number, step in enumerate(episode.steps, 1):
        answers[step.sent.key, step.shown.text] += 1
        if answers[step.sent.key, step.shown.text] == LOOP:
            yield "loops", number
        changed_nothing = step.ran and step.made.text == seen_before and not step.ends
        if step.refused or changed_nothing:
            yield "no_effect", number
        if failed_before and _failed(step):
            yield "no_recovery", number
        seen_before = step.made.text
        failed_before = _failed(step)

    last = len(episode.steps)
    if episode.outcome == "won":
        met_setback = any(map(_failed, episode.steps))
        yield ("recovers" if met_setback else "unchallenged"), last
        return
    if episode.outcome == "truncated":
        yield "out_of_steps", last
    elif not episode.reason:
        yield "stops_early", last
    if win and (parted := _parting(episode, win)):
        yield "wrong_turn", parted


def _parting(loss: Episode, win: Episode) -> int | None:
    """Return the first step at which two episodes act differently."""
    for number, (taken, winning) in enumerate(zip(loss.sent, win.sent, strict=False), 1):
        if taken != winning:
            return number
    return None


def _failed(step: Step) -> bool:
    return step.refused or step.blocked is not None
