"""Plays a stack with each hint on the same seeds, until the test of aim gives a verdict."""

from dataclasses import dataclass

from envlab import store
from envlab.harness.stack import Stack
from envlab.rigger import evidence
from envlab.rigger.aim import AimRule
from envlab.rigger.hints import Hints
from envlab.rollout.sampler import Results, Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Aim, Candidate, Links, Pairs, Purpose, Verdict


@dataclass
class Pairing:
    candidate: Candidate
    hints: Hints
    rule: AimRule
    sampler: Sampler

    def run(self, stack: Stack) -> tuple[Verdict, Aim, Results]:
        """Return the verdict, the counts, and the episodes with the placebo."""
        pairs, least = Pairs(), self.candidate.at_least
        while not (verdict := self.rule.judge(pairs) if pairs.n >= max(1, least) else None):
            count = least if pairs.n < least else pairs.n + self.rule.needed(pairs)
            placebo = self._play(stack, count, self.hints.placebo, Purpose.PLACEBO)
            antidote = self._play(stack, count, self.hints.antidote, Purpose.ANTIDOTE)
            outcomes = [(a.outcome, b.outcome) for a, b in zip(placebo, antidote, strict=True)]
            pairs = Pairs.of((without == "won", given == "won") for without, given in outcomes)
        aim = Aim(**dict(self.hints), pairs=pairs)
        repaired = [
            a.id for a, b in zip(placebo, antidote, strict=True) if a.outcome != b.outcome == "won"
        ]
        if verdict is Verdict.ACCEPT and not self._show_the_weakness(repaired):
            return Verdict.OFF_TARGET, aim.model_copy(update={"other_weakness": True}), placebo
        return verdict, aim, placebo

    def _play(self, stack: Stack, count: int, hint: str, purpose: Purpose) -> Results:
        sampler, candidate = self.sampler, self.candidate
        seeds = [seed_of(sampler.seed, stack.hash, "aim", candidate.id, n) for n in range(count)]
        links = Links(iteration=candidate.iteration, candidate=candidate.id)
        return sampler.hinted(hint).on_seeds(stack, seeds, purpose, links)

    def _show_the_weakness(self, losses: list[int]) -> bool:
        """Where the diagnosis is a fact that code can see in a loss, most must have it."""
        if (weakness := self.candidate.weakness) not in evidence.OF_A_LOSS:
            return True
        episodes = {number: store.episodes.load(self.sampler.db, number) for number in losses}
        found = [one for one in evidence.findings(episodes) if one.weakness == weakness]
        return 2 * sum(len(one.cites) for one in found) >= len(losses)
