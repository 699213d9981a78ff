"""The free checks: everything that can be known about a stack without a model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from envlab.core.errors import ComponentError
from envlab.core.records import Action
from envlab.harness.game import Episode, begin, contracts_of, deterministic, labels, sound
from envlab.harness.layer import Source
from envlab.harness.outline import outline
from envlab.harness.stack import Contract, Stack, Stage
from envlab.harness.stage import IDLE
from envlab.loop.probes import Prober, changes_of
from envlab.store import Problem, Proof, Report, Verdict


@dataclass(frozen=True)
class Walks:
    """The random walks that look for what a Contract does."""

    least: int
    most: int  # made while some Contract has not yet been seen to act
    steps: int


SIMULATOR_WALKS = Walks(least=4, most=40, steps=20)
COSTLY_WALKS = Walks(least=1, most=3, steps=6)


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
    prober = Prober(stack, source, max_steps)
    report = Report()
    try:
        _not_duplicate(stack, tried)
        _not_won(prober)
        idle = _idle_actions(prober)
        report = replace(report, warnings=(*unused_rules(stack), *idle))
        if not idle:
            _stages_move(stack, source)
        probes = [sound(prober.replay(path)) for path in paths]
        for number, episode in (recorded or {}).items():
            probe = sound(prober.replay(episode.sent, episode.seed))
            probes.append(probe)
            if change := _first_change(probe, episode):
                report = replace(report, bites=(*report.bites, (number, *change)))
        if win := prober.prove([*paths[:1], *wins]):
            warnings = (*report.warnings, *islice(_hints(win), 1))
            report = replace(report, proof=Proof(win.sent, win.seed), warnings=warnings)
            probes.append(win)
        _contracts_behave(prober, probes, wins)
    except ComponentError as error:
        return replace(report, problems=(Problem(error.code, str(error)),))
    return report


def unused_rules(stack: Stack) -> list[Problem]:
    """Return a warning for each method in upstream's rules that never runs."""
    return [
        Problem(Verdict.UNKNOWN_HOOK, said)
        for label, contract in contracts_of(stack).items()
        for said in outline(contract, label).unused
    ]


def idle_actions(episode: Episode) -> list[Problem]:
    """Return a warning for each action of upstream's Setup that was refused and passed over."""
    warnings = []
    for _, change in changes_of(episode):
        if change.hook == IDLE:
            said = f"{change.layer}: {change.before} did nothing: {change.after}"
            warnings.append(Problem(Verdict.STAGE_REFUSED, said))
    return warnings


def _not_duplicate(stack: Stack, tried: Collection[str]) -> None:
    if stack.hash in tried:
        raise ComponentError("duplicate", "This very stack has been tried before.")
    for inner, outer in pairwise(stack.components):
        if isinstance(outer, Contract) and inner == outer:
            raise ComponentError("duplicate", f"{outer} is in the stack twice.")


def _not_won(prober: Prober) -> None:
    with begin(Episode(prober.stack, 0), prober.source) as game:
        has_stage = any(isinstance(component, Stage) for component in prober.stack.components)
        if has_stage and game.finish().outcome == "won":
            raise ComponentError("already_won", "The task is won before the agent acts.")


def _idle_actions(prober: Prober) -> list[Problem]:
    for _, component in labels(prober.stack):
        if isinstance(component, Stage) and component.origin == "upstream":
            return idle_actions(prober.replay([]))
    return []


def _stages_move(stack: Stack, source: Source) -> None:
    def start(part: Stack, depth: int) -> object:
        inner = part.bare().wrap(*part.components[:depth])
        with begin(Episode(inner, 0), source) as game:
            return {**game.state(), "step_count": 0}, game.top.observe().made.text

    for part in stack.walk():
        is_simulator = source.about(part.benchmark).deterministic
        for depth, stage in enumerate(part.components):
            if not isinstance(stage, Stage):
                continue
            if not stage.actions or (is_simulator and start(part, depth) == start(part, depth + 1)):
                raise ComponentError("no_effect", f"{stage} ends where it began.")


def _contracts_behave(
    prober: Prober, probes: list[Episode], wins: Sequence[Sequence[Action]]
) -> None:
    """Walk until each Contract has changed something, and some action has passed them all."""
    contracts = contracts_of(prober.stack).items()
    with_hooks = [label for label, contract in contracts if outline(contract, label).hooks]
    if not with_hooks:
        return
    walks = SIMULATOR_WALKS if deterministic(prober.stack, prober.source) else COSTLY_WALKS
    if wins:
        probes.append(sound(prober.replay(wins[0])))
    longest_win = max((p.sent for p in probes if p.outcome == "won"), key=len, default=[])
    for seed in range(walks.most):
        lead = longest_win[: seed % (len(longest_win) or 1)]
        probes.append(sound(prober.walk(seed, walks.steps, lead)))
        fired = {change.layer for probe in probes for _, change in changes_of(probe)}
        idle = [label for label in with_hooks if label not in fired]
        passed = any(step.blocked is None for probe in probes for step in probe.steps)
        if seed + 1 >= walks.least and passed and not idle:
            return
    if not passed:
        raise ComponentError("blocks_everything", "Every action that was tried is blocked.")
    raise ComponentError("no_effect", f"{idle[0]} changed nothing in {len(probes)} trial episodes.")


def _first_change(probe: Episode, recorded: Episode) -> tuple[int, str] | None:
    """Return the step and the layer at which a stack first changes a recorded episode."""
    known = list(changes_of(recorded))
    for number, change in changes_of(probe):
        if (number, change) not in known:
            return number, change.layer
    return None


def _hints(win: Episode) -> Iterator[Problem]:
    for number, change in changes_of(win):
        if change.hook not in ("replay", "handover", IDLE):
            for action in map(str, win.sent[number:]):
                if change.after.count(action) > change.before.count(action):
                    said = f"{change.layer} shows `{action}`, which the solution goes on to use."
                    yield Problem("hint", said)
