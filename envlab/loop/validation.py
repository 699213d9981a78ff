"""Checks and judges one candidate: searches its strengths, and audits what the policy has won."""

from dataclasses import dataclass, replace

from envlab import store
from envlab.core.errors import ComponentError
from envlab.core.rate import Rate
from envlab.harness.game import Episode, wins_bare
from envlab.harness.stack import Stack
from envlab.loop.chance import chance, random_layers
from envlab.loop.criterion import Criterion, Ruling
from envlab.loop.probes import Prober
from envlab.loop.search import MAX_TRIALS, earlier, next_variant
from envlab.loop.shortcuts import given_away, random_wins
from envlab.loop.task_run import TaskRun
from envlab.store import Chance, EpisodeSummary, Problem, Proof, Purpose, Report, Trial, Verdict

# A strength at which a component does nothing, or stops everything, still guides the search.
DIRECTIONS = {
    Verdict.NO_EFFECT: Verdict.TOO_EASY,
    Verdict.ALREADY_WON: Verdict.TOO_EASY,
    Verdict.BLOCKS_EVERYTHING: Verdict.TOO_HARD,
}
UNAIDED = (Purpose.VALIDATION, Purpose.PLACEBO)  # the episodes that a candidate's rate is of
TRIED_WINS = 3  # on the seed of each loss


@dataclass(frozen=True)
class Strength:
    """One variant of a candidate, once it has been checked and judged."""

    stack: Stack
    ruling: Ruling
    report: Report
    rate: Rate

    @property
    def detail(self) -> str:
        return self.ruling.detail

    @property
    def direction(self) -> Verdict:
        verdict = self.ruling.verdict
        return self.ruling.direction or DIRECTIONS.get(verdict, verdict)

    @property
    def trial(self) -> Trial:
        return Trial(
            stack=self.stack.hash,
            verdict=self.ruling.verdict,
            wins=self.rate.wins,
            n=self.rate.n,
            aim=self.ruling.aim,
        )


def search(task: TaskRun, criterion: Criterion) -> list[Strength]:
    """Return each strength that was tried, with the one that the verdict is about last."""
    candidate = task.pending
    assert candidate
    if candidate.at_least:  # a person has asked for more rollouts of the final strength
        return [_try(candidate.stack, task, criterion)]
    variants = candidate.variants
    directions = earlier(variants, criterion.tested(task))
    tried: list[Strength] = []
    while len(tried) < MAX_TRIALS:
        index = next_variant(len(variants), candidate.first, directions)
        if index is None and tried:
            break
        if index is None:
            index = candidate.first  # the checks will call it a duplicate
        tried.append(_try(variants[index], task, criterion))
        directions[index] = tried[-1].direction
    accepted = [strength for strength in tried if strength.ruling.verdict is Verdict.ACCEPT]
    if not accepted:
        return tried
    best = min(accepted, key=lambda strength: strength.ruling.distance)
    return [*(strength for strength in tried if strength is not best), best]


def with_shortcuts(task: TaskRun, strength: Strength) -> Report:
    """Return a strength's report, with how much of the task its stack gives away."""
    prober = Prober(strength.stack, task.benchmarks, task.bench.max_steps)
    report = strength.report
    return replace(report, given=given_away(prober, report.proof), random=random_wins(prober))


def _try(key: str, task: TaskRun, criterion: Criterion) -> Strength:
    stack = store.stacks.load(task.db, key)
    report = criterion.check(stack, task)
    if report.problems:
        return _refused(stack, report, report.problems[0])
    try:
        ruling = criterion.judge(stack, task)
        return _audited(stack, task, ruling, report)
    except ComponentError as error:
        return _refused(stack, report, Problem(error.code, str(error)))


def _refused(stack: Stack, report: Report, problem: Problem) -> Strength:
    ruling = Ruling(Verdict(problem.code), problem.message)
    return Strength(stack, ruling, replace(report, problems=(problem,)), Rate(0, 0))


def _audited(stack: Stack, task: TaskRun, ruling: Ruling, report: Report) -> Strength:
    """Take a win as the proof, and replay an accepted stack's wins on the bare benchmark."""
    assert task.pending
    stored = store.episodes.of_candidate(task.db, task.pending.id, stack.hash)
    played = [episode for episode in stored if episode.purpose is not Purpose.TRAINING]
    unaided = [episode for episode in played if episode.purpose in UNAIDED and not episode.error]
    rate = Rate.of(episode.outcome for episode in unaided)
    report = replace(report, proof=report.proof or ruling.proof)
    if not played:
        return Strength(stack, ruling, report, rate)

    distinct = store.episodes.distinct_wins(task.db, [episode.id for episode in played])
    wins = []
    for summary in sorted(distinct, key=lambda episode: episode.length):
        win = store.episodes.load(task.db, summary.id)
        wins.append(win)
        report = replace(report, proof=report.proof or Proof(win.sent, win.seed))
        if ruling.verdict is Verdict.ACCEPT and not wins_bare(win, task.benchmarks):
            said = f"Episode {summary.id} won, but its actions do not win the bare benchmark."
            return replace(_refused(stack, report, Problem(Verdict.AUDIT_FAILED, said)), rate=rate)

    won_seeds = {episode.seed for episode in played if episode.outcome == "won"}
    losses = [episode for episode in unaided if episode.outcome != "won"]
    unexplained = [episode for episode in losses if episode.seed not in won_seeds]
    by_chance = replace(_chance(stack, task, unexplained, wins), losses=len(losses))
    report = replace(report, chance=by_chance, warnings=(*report.warnings, *ruling.warnings))
    return Strength(stack, ruling, report, rate)


def _chance(
    stack: Stack, task: TaskRun, losses: list[EpisodeSummary], wins: list[Episode]
) -> Chance:
    suspects = []
    if random_layers(stack):
        suspects = [store.episodes.load(task.db, loss.id) for loss in losses]
    paths = [[step.sent for step in win.steps if step.blocked is None] for win in wins[:TRIED_WINS]]
    return chance(Prober(stack, task.benchmarks, task.bench.max_steps), suspects, paths)
