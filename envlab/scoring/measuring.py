"""How good the policy is before any rigging, and at what it is bad."""

from collections.abc import Callable, Sequence

from envlab import store
from envlab.core.groups import grouped
from envlab.core.records import Task
from envlab.rollout.parallel import each
from envlab.rollout.sampler import Sampler
from envlab.scoring.results import Figures, by_part, figures
from envlab.scoring.weaknesses import WEAKNESSES, findings, says_nothing
from envlab.store import Database, Record
from envlab.store.arms import Played, Scored
from envlab.store.designer import Cite
from envlab.store.measurements import Reason, Sign


class ScoredWeakness(Record):
    name: str
    count: int  # episodes that were not won and show it
    fact: str
    cites: list[Cite]


class Measurement(Figures):
    """The field names are those of `--json`."""

    held_out: bool
    splits: dict[str, Figures]
    kinds: dict[str, Figures]
    weaknesses: list[ScoredWeakness]  # the commonest first
    reasons: list[Reason]  # the verifier's, likewise
    played: list[Played]
    error: str | None  # of the first episode that failed


def measure(
    tasks: Sequence[Task], play: Callable[[Task], list[Scored]], sampler: Sampler, width: int
) -> None:
    """Play the tasks, and store each one's episodes and their weaknesses as it ends."""

    def measure_task(task: Task) -> None:
        scored = play(task)
        episodes = {s.episode: store.episodes.load(sampler.db, s.episode) for s in scored}
        signs = [
            Sign(episode=number, weakness=found.weakness, step=step)
            for found in findings(episodes)
            for number, step in found.cites
            if episodes[number].outcome != "won" and found.weakness in WEAKNESSES
        ]
        store.measurements.save(sampler.db, task.id, scored, signs)

    each(measure_task, tasks, width, sampler.job, "{} tasks scored")
    store.measurements.keep_only(sampler.db, tasks[0].held_out, [task.id for task in tasks])


def measurement(db: Database, held_out: bool) -> Measurement:
    """Return the stored score on training tasks, or on held-out ones."""
    played = store.measurements.played(db, held_out)
    counted = {
        episode.episode for episode in played
    }  # a run may store more between the two queries
    shown = (sign for sign in store.measurements.signs(db, held_out) if sign.episode in counted)
    signs = grouped(shown, lambda sign: sign.weakness)
    weaknesses = [
        ScoredWeakness(
            name=name,
            count=len(own),
            fact=f"It {WEAKNESSES[name].fact}.",
            cites=[(sign.episode, sign.step) for sign in own],
        )
        for name, own in sorted(signs.items(), key=lambda item: (-len(item[1]), item[0]))
        if name not in says_nothing(signs)
    ]
    return Measurement(
        held_out=held_out,
        weaknesses=weaknesses,
        reasons=store.measurements.reasons(db, [episode.episode for episode in played]),
        played=played,
        error=store.measurements.first_error(db, held_out),
        **by_part(figures, played),
    )
