"""Facts about a policy's episodes, computed in code, each with the steps that show it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from envlab.harness.game import Episode
from envlab.harness.layer import Step
from envlab.store.designer import Cite

FACTS = {
    "loops": "repeats an action and gets the same answer",
    "no_effect": "takes actions that have no effect",
    "no_recovery": "follows an error with another error",
    "stops_early": "ends the episode before the task is done",
    "out_of_steps": "runs out of steps",
    "wrong_turn": "leaves the path of its own win",
    "unchallenged": "wins without meeting a setback",
    "recovers": "wins in spite of a setback",
}
OF_A_LOSS = {"loops", "no_effect", "no_recovery", "stops_early", "out_of_steps"}  # one shows them
LOOP = 3  # the same action and answer this often make a loop


@dataclass(frozen=True)
class Finding:
    weakness: str
    fact: str
    cites: tuple[Cite, ...]


def findings(episodes: dict[int, Episode]) -> list[Finding]:
    """Return the weaknesses, the most widespread first. Errors are left out."""
    played = {n: e for n, e in episodes.items() if e.outcome != "error" and e.steps}
    win = shortest_win(played)
    cites: dict[str, list[Cite]] = {weakness: [] for weakness in FACTS}
    for number, episode in played.items():
        seen: dict[str, int] = {}
        for weakness, step in _signs(episode, played[win] if win else None):
            seen.setdefault(weakness, step)
        for weakness, step in seen.items():
            cites[weakness].append((number, step))
    facts = {k: f"In {len(at)} of {len(played)} episodes it {FACTS[k]}." for k, at in cites.items()}
    found = [Finding(weakness, facts[weakness], tuple(at)) for weakness, at in cites.items() if at]
    return sorted(found, key=lambda finding: -len(finding.cites))


def shortest_win(episodes: dict[int, Episode]) -> int | None:
    """Return the id of the shortest win, if there is one."""
    wins = [number for number, episode in episodes.items() if episode.outcome == "won"]
    return min(wins, key=lambda number: len(episodes[number].steps), default=None)


def clearest_loss(episodes: dict[int, Episode], found: list[Finding]) -> int | None:
    """Return the loss that shows the most weaknesses."""
    cited = Counter(number for finding in found for number, _ in finding.cites)
    losses = [n for n, episode in episodes.items() if episode.outcome in ("lost", "truncated")]
    return max(losses, key=cited.__getitem__, default=None)


def _parting(one: Episode, other: Episode) -> int | None:
    """Return the first step at which two episodes act differently."""
    pairs = enumerate(zip(one.sent, other.sent, strict=False), 1)
    return next((number for number, (a, b) in pairs if a != b), None)


def _signs(episode: Episode, win: Episode | None) -> Iterator[tuple[str, int]]:
    repeats: Counter[tuple[str, str]] = Counter()
    before, stumbled = episode.start.made.text, False
    for number, step in enumerate(episode.steps, 1):
        repeats[step.sent.key, step.shown.text] += 1
        if repeats[step.sent.key, step.shown.text] == LOOP:
            yield "loops", number
        if step.refused or (step.ran and step.made.text == before and not step.ends):
            yield "no_effect", number
        if stumbled and _failed(step):
            yield "no_recovery", number
        before, stumbled = step.made.text, _failed(step)
    last = len(episode.steps)
    if episode.outcome != "won":
        yield "stops_early" if episode.outcome == "lost" else "out_of_steps", last
        if win and (parted := _parting(episode, win)):
            yield "wrong_turn", parted
    else:
        yield "recovers" if any(map(_failed, episode.steps)) else "unchallenged", last


def _failed(step: Step) -> bool:
    return step.refused or step.blocked is not None
