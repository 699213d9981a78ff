"""The free checks: everything that can be known about a stack without a model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Protocol

from envlab.core.errors import ComponentError, fault_of
from envlab.core.records import Action
from envlab.harness.game import Episode, begin, deterministic, labels
from envlab.harness.layer import Source
from envlab.harness.outline import outline
from envlab.harness.stack import Contract, Stack, Stage
from envlab.harness.stage import IDLE
from envlab.rigger.probes import Prober, changes_of
from envlab.store import Problem, Report, Verdict

# Walks, and steps in each: always made; made while some Contract has not yet been seen to act.
SIMULATOR_WALKS, COSTLY_WALKS = (4, 40, 20), (1, 3, 6)


class Check(Protocol):
    """`check`, with what a session knows of the task. By default `tried` is all that it has."""

    def __call__(
        self,
        stack: Stack,
        paths: Sequence[Sequence[Action]] = (),
        tried: Collection[str] | None = None,
    ) -> Report: ...


def check(
    stack: Stack,
    source: Source,
    max_steps: int | None = None,
    *,
    wins: Sequence[Sequence[Action]] = (),
    paths: Sequence[Sequence[Action]] = (),
    recorded: Mapping[int, Episode] | None = None,
    tried: Collection[str] = (),
) -> Report:
    """Return what is wrong with a stack, and a proof that it can be won if one is found.

    `wins` are action lists that win the bare task, and `paths` a designer's own through the
    stack. `tried` are hashes of earlier stacks.
    """
    prober, report = Prober(stack, source, max_steps), Report()
    try:
        _not_duplicate(stack, tried)
        _not_won(prober)
        idle = _idle_actions(prober)
        report = replace(report, warnings=(*unused_rules(stack), *idle))
        if not idle:
            _stages_move(stack, source)
        probes = [_sound(prober.replay(path)) for path in paths]
        for number, episode in (recorded or {}).items():
            probes.append(probe := _sound(prober.replay(episode.sent, episode.seed)))
            if change := _first_change(probe, episode):
                report = replace(report, bites=(*report.bites, (number, *change)))
        if proved := prober.prove([*paths[:1], *wins]):
            hint = islice(_hints(proved[1]), 1)
            report = replace(report, proof=proved[0], warnings=(*report.warnings, *hint))
            probes.append(proved[1])
        if contracts := [
            k for k, c in labels(stack) if isinstance(c, Contract) and outline(c, k).hooks
        ]:
            _contracts_behave(prober, contracts, probes, wins)
    except ComponentError as error:
        return replace(report, problems=(Problem(error.code, str(error)),))
    return report


def unused_rules(stack: Stack) -> list[Problem]:
    """Return a warning for each method in upstream's rules that never runs."""
    contracts = ((label, c) for label, c in labels(stack) if isinstance(c, Contract))
    unused = (said for label, contract in contracts for said in outline(contract, label).unused)
    return [Problem(Verdict.UNKNOWN_HOOK, said) for said in unused]


def idle_actions(episode: Episode) -> list[Problem]:
    """Return a warning for each action of upstream's Setup that was refused and passed over."""
    idle = (change for _, change in changes_of(episode) if change.hook == IDLE)
    return [
        Problem(Verdict.STAGE_REFUSED, f"{c.layer}: {c.before} did nothing: {c.after}")
        for c in idle
    ]


def _not_duplicate(stack: Stack, tried: Collection[str]) -> None:
    if stack.hash in tried:
        raise ComponentError("duplicate", "This very stack has been tried before.")
    for inner, outer in pairwise(stack.components):
        if isinstance(outer, Contract) and inner == outer:
            raise ComponentError("duplicate", f"{outer} is in the stack twice.")


def _not_won(prober: Prober) -> None:
    with begin(Episode(prober.stack, 0), prober.source) as game:
        staged = any(isinstance(component, Stage) for component in prober.stack.components)
        if staged and game.finish().outcome == "won":
            raise ComponentError("already_won", "The task is won before the agent acts.")


def _idle_actions(prober: Prober) -> list[Problem]:
    stages = (c for _, c in labels(prober.stack) if isinstance(c, Stage))
    return idle_actions(prober.replay([])) if any(c.origin == "upstream" for c in stages) else []


def _stages_move(stack: Stack, source: Source) -> None:
    def start(part: Stack, depth: int) -> object:
        inner = part.bare().wrap(*part.components[:depth])
        with begin(Episode(inner, 0), source) as game:
            return {**game.top.active.state(), "step_count": 0}, game.top.observe().made.text

    for part in stack.walk():
        for depth, stage in enumerate(part.components):
            if isinstance(stage, Stage):
                simulated = source.about(part.benchmark).deterministic
                if not stage.actions or (
                    simulated and start(part, depth) == start(part, depth + 1)
                ):
                    raise ComponentError("no_effect", f"{stage} ends where it began.")


def _contracts_behave(
    prober: Prober, contracts: list[str], probes: list[Episode], wins: Sequence[Sequence[Action]]
) -> None:
    stack = prober.stack
    always, at_most, steps = (
        SIMULATOR_WALKS if deterministic(stack, prober.source) else COSTLY_WALKS
    )
    probes += [_sound(prober.replay(win)) for win in wins[:1]]
    lead = max((probe.sent for probe in probes if probe.outcome == "won"), key=len, default=[])
    for seed in range(at_most):
        probes.append(_sound(prober.walk(seed, steps, lead[: seed % (len(lead) or 1)])))
        fired = {change.layer for probe in probes for _, change in changes_of(probe)}
        idle = [label for label in contracts if label not in fired]
        passed = any(step.blocked is None for probe in probes for step in probe.steps)
        if seed + 1 >= always and passed and not idle:
            return
    if not passed:
        raise ComponentError("blocks_everything", "Every action that was tried is blocked.")
    raise ComponentError("no_effect", f"{idle[0]} changed nothing in {len(probes)} trial episodes.")


def _first_change(probe: Episode, recorded: Episode) -> tuple[int, str] | None:
    old = list(changes_of(recorded))
    return next(((n, c.layer) for n, c in changes_of(probe) if (n, c) not in old), None)


def _hints(win: Episode) -> Iterator[Problem]:
    for number, change in changes_of(win):
        if change.hook not in ("replay", "handover", IDLE):
            for action in map(str, win.sent[number:]):
                if change.after.count(action) > change.before.count(action):
                    said = f"{change.layer} shows `{action}`, which the solution goes on to use."
                    yield Problem("hint", said)


def _sound(episode: Episode) -> Episode:
    if episode.error:
        raise fault_of(episode)
    return episode
