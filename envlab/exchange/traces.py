"""A line of upstream's `traces.jsonl`, as an episode to browse."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from envlab.core.records import Action, Observation
from envlab.exchange.corpus import CorpusCandidate
from envlab.exchange.records import Loose
from envlab.exchange.tasks import UPSTREAM, UpstreamReset
from envlab.harness.game import Episode, Outcome
from envlab.harness.layer import Change, Start, Step
from envlab.harness.stack import Stack
from envlab.llm.reply import Reply
from envlab.store.episodes import IMPORTED_POLICY, Rollout

LAYER = "upstream"  # a trace does not say which layer made a change
NO_START = Observation("(Upstream's traces do not hold the first observation.)")
NOTHING = Observation("")
CALLS = {
    "combine i": "toy24",
    "do text": "alfworld",
    "bash command": "swebench",
    "do action_str": "webarena",
    "answer text": "officeqa",
    "grep pattern": "officeqa",
    "run_python code": "spreadsheetbench",
}


class TraceStep(Loose):
    raw_action: Action
    filtered_action: Action | None = None
    blocked_reason: str | None = None
    raw_observation: Observation | None = None
    filtered_observation: Observation | None = None
    raw_reward: float = 0.0
    terminated: bool = False
    policy_raw_response: str | None = None

    def step(self) -> Step:
        sent = self.raw_action
        ran = self.filtered_action
        blocked = self.blocked_reason
        made = self.raw_observation or self.filtered_observation or NOTHING
        shown = self.filtered_observation or made
        passed = str(ran or sent) if blocked is None else f"[blocked] {blocked}"
        changes = [
            Change(LAYER, "filter_action", str(sent), passed),
            Change(LAYER, "filter_observation", made.text, shown.text),
        ]
        changed = tuple(change for change in changes if change.before != change.after)
        return Step(
            sent, ran, made, shown, blocked, False, self.raw_reward, self.terminated, changed
        )


class UpstreamTrace(Loose):
    episode_id: str
    task_id: str = ""  # the experiment's label
    rollout_seed: int | None = Field(None, ge=0)  # the task
    rollout_idx: int = Field(0, ge=0, lt=2**31)
    kind: str = "accepted"
    candidate: CorpusCandidate = CorpusCandidate()
    steps: list[TraceStep] = Field(max_length=10_000)
    success: bool
    error: str | None = None
    policy_model_id: str = ""
    failure_analysis: Any = None

    def rollout(self, benchmark: str) -> Rollout:
        """Return the trace as a rollout on this benchmark."""
        unnamed = Stack(benchmark=benchmark, task=f"seed-{self.rollout_seed}")
        base = UpstreamReset(reset_seed=self.rollout_seed).task(benchmark) or unnamed
        episode = Episode(
            self.candidate.around(base),
            self.rollout_idx,
            Start(NO_START, NO_START),
            [step.step() for step in self.steps],
            outcome=self._outcome(),
            score=float(self._outcome() == "won"),
            metrics=[self.model_dump(include={"episode_id", "kind", "failure_analysis"})],
        )
        if self.error:
            episode.error = self.error
            episode.error_code = "imported"
            episode.error_source = self._blamed(self.error)
        replies = [Reply("", step.policy_raw_response or "", "") for step in self.steps]
        return Rollout(episode, IMPORTED_POLICY, self.policy_model_id or None, replies)

    def _outcome(self) -> Outcome:
        if self.error:  # upstream counts these as losses
            return "error"
        ended = bool(self.steps) and self.steps[-1].terminated
        return "won" if self.success else "lost" if ended else "truncated"

    @staticmethod
    def _blamed(error: str) -> str:
        """Guess an error's source from its message, which is all that upstream records."""
        opening = error.lower()[:40]
        return (
            "component" if "rules" in opening else "model" if "policy" in opening else "benchmark"
        )


def benchmark_of(traces: Iterable[UpstreamTrace]) -> str | None:
    """Return the benchmark that the traces' actions or labels show, if only one."""
    called: set[str | None] = set()
    labelled: set[str] = set()
    for trace in traces:
        labelled |= {name for name in UPSTREAM if name in trace.task_id.lower()}
        for action in (step.raw_action for step in trace.steps):
            called |= {CALLS.get(f"{action.name} {key}") for key in action.kwargs}
    found = next((names for names in (called - {None}, labelled) if len(names) == 1), [None])
    return next(iter(found))
