"""The test of aim: on the same seeds, does the policy win more with an antidote than a placebo?"""

from envlab import store
from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.criteria.aimed.rule import AimRule
from envlab.criteria.weakness import WeaknessSettings
from envlab.harness.stack import Stack
from envlab.loop.criterion import Criterion, Ruling
from envlab.loop.hints import Hints, hints
from envlab.loop.search import Tested
from envlab.loop.task_run import TaskRun
from envlab.rollout.sampler import Results, without_errors
from envlab.rollout.turn import seed_of
from envlab.scoring.weaknesses import AFTER_A_SETBACK, WEAKNESSES, findings
from envlab.store import Aim, Links, Pairs, Problem, Purpose, Verdict

ENDINGS = {
    Verdict.ACCEPT: "aimed.",
    Verdict.TOO_EASY: "too easy to show a weakness.",
    Verdict.OFF_TARGET: "aim not shown. It is noise, or the policy ignores this advice.",
    Verdict.AIM_NOT_SHOWN: "aim not shown. The advice helps too little.",
}


class Aimed(Criterion):
    table = "rigger"
    Settings = WeaknessSettings
    settings: WeaknessSettings
    needs_antidote = True

    def __str__(self) -> str:
        return "losses that advice against the weakness prevents"

    @property
    def weakness(self) -> str | None:
        return self.settings.weakness

    def judge(self, stack: Stack, task: TaskRun) -> Ruling:
        assert task.pending
        given = _hints_of(task)
        rule = AimRule(self.settings.max_rollouts)
        count = task.pending.at_least or rule.needed(Pairs())
        while True:
            placebo = _play(stack, task, count, given.placebo, Purpose.PLACEBO)
            antidote = _play(stack, task, count, given.antidote, Purpose.ANTIDOTE)
            pairs = Pairs.of(zip(_won(placebo), _won(antidote), strict=True))
            if verdict := rule.judge(pairs):
                break
            count += rule.needed(pairs)

        has_other_weakness = verdict is Verdict.ACCEPT and not _shows_it(task, placebo, antidote)
        aim = Aim(**dict(given), pairs=pairs, other_weakness=has_other_weakness)
        if has_other_weakness:
            verdict = Verdict.OFF_TARGET
        direction, distance = self._from_band(pairs.placebo)
        return Ruling(
            verdict=verdict,
            detail=_detail(verdict, aim),
            direction=direction,
            distance=distance,
            warnings=_spelled_steps(task, [*placebo, *antidote], given.antidote),
            aim=aim,
        )

    def tested(self, task: TaskRun) -> dict[str, Tested]:
        """A stack that has failed with another antidote may be tried again."""
        own = (None, _hints_of(task).antidote)
        return {key: tested for key, tested in task.tested.items() if tested.antidote in own}

    def require(self, temperature: float, max_steps: int) -> None:
        if temperature == 0:
            raise InputError(
                "At temperature 0 all pairs of a test of aim can be alike, and one lucky "
                "difference would count many times. Raise policy.temperature."
            )
        best_chance, _ = AimRule(self.settings.max_rollouts).odds(placebo=0, antidote=1)
        if not best_chance:
            raise InputError("So few rollouts can never show an aim. Raise rigger.max_rollouts.")

    def _from_band(self, rate: Rate) -> tuple[Verdict | None, float]:
        """The band does not veto here, but it says which strength to try next, and to keep."""
        low, high = self.settings.band
        share = rate.wins / rate.n
        if share < low:
            return Verdict.TOO_HARD, low - share
        if share > high:
            return Verdict.TOO_EASY, share - high
        return None, 0.0


def _hints_of(task: TaskRun) -> Hints:
    assert task.pending
    known = WEAKNESSES.get(task.pending.weakness or "")
    stock = known.antidote if known else AFTER_A_SETBACK
    return hints(task.support.antidote or stock, task.support.placebo)


def _play(stack: Stack, task: TaskRun, count: int, hint: str, purpose: Purpose) -> Results:
    candidate = task.pending
    assert candidate
    seeds = [seed_of(task.sampler.seed, stack.hash, "aim", candidate.id, n) for n in range(count)]
    links = Links(iteration=candidate.iteration, candidate=candidate.id)
    return without_errors(task.sampler.hinted(hint).on_seeds(stack, seeds, purpose, links))


def _won(results: Results) -> list[bool]:
    return [result.outcome == "won" for result in results]


def _shows_it(task: TaskRun, placebo: Results, antidote: Results) -> bool:
    """If one loss can show the diagnosed weakness, most that the antidote repairs must do so."""
    assert task.pending
    diagnosed = task.pending.weakness or ""
    if diagnosed not in WEAKNESSES or not WEAKNESSES[diagnosed].in_one_loss:
        return True
    repaired = {
        without.id: store.episodes.load(task.db, without.id)
        for without, advised in zip(placebo, antidote, strict=True)
        if advised.outcome == "won" and without.outcome != "won"
    }
    showing = sum(len(found.cites) for found in findings(repaired) if found.weakness == diagnosed)
    return 2 * showing >= len(repaired)


def _spelled_steps(task: TaskRun, results: Results, antidote: str) -> tuple[Problem, ...]:
    """An antidote that spells a step of the solution helps without curing anything."""
    wins = [result for result in results if result.outcome == "won"]
    if not wins:
        return ()
    shortest = min(wins, key=lambda win: (win.length, win.id))
    for step in map(str, store.episodes.load(task.db, shortest.id).sent):
        if " " in step and step in antidote:
            return (Problem("hint", f"The antidote spells `{step}`, a step of a win."),)
    return ()


def _detail(verdict: Verdict, aim: Aim) -> str:
    pairs = aim.pairs
    counts = (
        f"Of {pairs.n} seeds, won {pairs.antidote.wins} with the antidote "
        f"and {pairs.placebo.wins} with the placebo"
    )
    if aim.other_weakness:
        return f"{counts}, but the losses do not show the diagnosed weakness."
    return f"{counts}: {ENDINGS[verdict]}"
