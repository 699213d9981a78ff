"""One stress run, with a recipe's settings."""

from collections.abc import Sequence

from envlab.core.records import About
from envlab.harness.stack import Stack
from envlab.loop.workbench import Workbench
from envlab.scoring import playing
from envlab.store import Links
from envlab.store.stresses import StressEpisode
from envlab.stress.kind import ConditionKind
from envlab.stress.library import KINDS, OwnKind
from envlab.stress.search import stress
from envlab.stress.trials import Trials


def run_stress(
    bench: Workbench,
    tasks: Sequence[Stack],
    held_out: bool,
    own: Sequence[OwnKind] = (),
    links: Links | None = None,
) -> list[StressEpisode]:
    """Stress a bench's policy on some bare tasks, and return the episodes of its table."""
    experiment = bench.experiment
    limit = experiment.eval.max_steps if held_out else None
    sampler = playing.limited(bench.sampler, limit)
    trials = Trials(
        sampler=sampler,
        held_out=held_out,
        max_steps=limit or bench.max_steps,
        budget=experiment.stress.rollouts,
        width=playing.tasks_at_once(sampler, seeds=1),
        links=links,
    )
    about = sampler.benchmarks.about(experiment.benchmark.name)
    named = [kind.task for kind in own if kind.task]
    every = list({task.hash: task for task in [*named, *tasks]}.values())
    stress(trials, every, [*own, *kinds_for(about, experiment.stress.kinds)])
    return trials.records()


def kinds_for(about: About, names: Sequence[str] | None) -> list[ConditionKind]:
    """Return the named kinds, or all. None tries actions of its own where those may be real."""
    chosen = [kind for name, kind in KINDS.items() if names is None or name in names]
    return [kind for kind in chosen if about.is_cheap or not kind.explores]
