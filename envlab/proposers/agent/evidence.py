"""Episodes as the agent designer reads them: named by their ids, and with repeats folded."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from envlab.core.groups import grouped
from envlab.core.text import counted
from envlab.harness.game import Episode
from envlab.scoring.weaknesses import Finding

ENDINGS = {"won": "won", "lost": "lost", "truncated": "not won", "error": "ended by an error"}
LONGEST_CYCLE = 6  # steps


def transcript(episode: Episode, title: str, start: int = 1) -> str:
    """Return an episode as the agent saw it, from a step on."""
    opening = [episode.start.shown.text] if start <= 1 else []
    steps = _folded(_steps(episode)[max(0, start - 1) :])
    return "\n".join([f"{title}:", *opening, *steps, _ending(episode)])


def side_by_side(episodes: Mapping[str, Episode]) -> str:
    """Return episodes of one seed, by their titles: what they share, and then how each goes on."""
    together = zip(*map(_steps, episodes.values()), strict=False)
    shared = len(list(takewhile(lambda steps: len(set(steps)) == 1, together)))
    first = next(iter(episodes.values()))
    lines = ["Both begin alike:", first.start.shown.text, *_folded(_steps(first)[:shared])]
    for title, episode in episodes.items():
        lines += [f"Then, in {title}:", *_folded(_steps(episode)[shared:]), _ending(episode)]
    return "\n".join(lines)


def listing(episodes: Mapping[int, Episode]) -> str:
    """Name episodes with their outcomes. Those with the very same steps stand together."""
    alike = grouped(episodes, lambda number: (episodes[number].outcome, *_steps(episodes[number])))
    groups = [
        f"{', '.join(map(str, numbers))} ({outcome}{', all alike' * (len(numbers) > 1)})"
        for (outcome, *_), numbers in alike.items()
    ]
    return "; ".join(groups)


def cited(finding: Finding) -> str:
    """Return a finding with the steps that show it."""
    places = ", ".join(f"episode {episode} at step {step}" for episode, step in finding.cites)
    return f"{finding.fact} See {places}."


def _steps(episode: Episode) -> list[str]:
    return [f"> {step.sent}\n{step.shown.text}" for step in episode.steps]


def _ending(episode: Episode) -> str:
    said = f"It was {ENDINGS[episode.outcome]} after {len(episode.steps)} steps."
    return " ".join(filter(None, [said, episode.reason, episode.error]))


def _folded(steps: Sequence[str]) -> list[str]:
    """Return steps with a note in place of a cycle's further turns."""
    lines = []
    done = 0
    while done < len(steps):
        sizes = range(1, LONGEST_CYCLE + 1)
        size = max(sizes, key=lambda size: size * _repeats(steps[done:], size))
        again = _repeats(steps[done:], size)
        if size * again < 2:
            lines.append(steps[done])
            done += 1
            continue
        lines += steps[done : done + size]
        lines.append(f"[{counted(again, 'more time')}: the last {counted(size, 'step')}]")
        done += size * (again + 1)
    return lines


def _repeats(steps: Sequence[str], size: int) -> int:
    """Return how often the first `size` steps come again at once."""
    again = 0
    while len(steps) >= size and steps[size * (again + 1) : size * (again + 2)] == steps[:size]:
        again += 1
    return again
