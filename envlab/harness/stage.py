"""Stage: start the episode elsewhere, by replaying ordinary actions."""

import json
from collections.abc import Sequence

from envlab.core.errors import ComponentError
from envlab.core.records import Action, Observation, ordered
from envlab.harness.layer import Bare, Change, Layer, StageEnd, Start
from envlab.harness.snapshots import Snapshots
from envlab.harness.stack import Stage

IDLE = "idle"  # marks the change that records a refused action of upstream's Setup


class StageLayer(Layer):
    def __init__(
        self, inner: Layer, stage: Stage, label: str, snapshots: Snapshots[StageEnd]
    ) -> None:
        self.inner = inner
        self.stage = stage
        self.label = label
        self.snapshots = snapshots

    def reset(self) -> Start:
        start = self._restore_or_replay()
        self.active.staged = len(self.active.leg.actions)
        return start

    def _restore_or_replay(self) -> Start:
        bare = self.inner
        if not (isinstance(bare, Bare) and bare.env.about.snapshots):
            return self._replay()
        leg = bare.leg
        key = json.dumps([leg.benchmark, leg.task, leg.seed, self.stage.model_dump()])

        def take() -> StageEnd:
            start = self._replay()
            return StageEnd(start=start, saved=bare.env.save_state(), actions=leg.actions)

        # The rollout that took it restores it too, so that all of them start alike.
        end = self.snapshots.get(key, take)
        bare.env.from_state(end.saved)
        bare.note_tools()
        leg.actions[:] = end.actions
        return end.start

    def _replay(self) -> Start:
        first = self.inner.reset()
        recap = first.shown.text
        idle = []
        for number, given in enumerate(self.stage.actions, 1):
            step = self.inner.step(action := ordered(given, self.active.tools))
            named = f"{self.label}: action {number}, `{action}`,"
            if step.blocked is not None or step.refused:
                why = (step.blocked or step.made.text)[:200]
                if self.stage.origin != "upstream" or step.ends:
                    raise ComponentError("stage_refused", f"{named} was refused: {why}")
                idle.append(Change(self.label, IDLE, f"action {number}, `{action}`,", why))
                continue
            if step.ends:
                if all(evaluation.success for evaluation in self.inner.evaluate()):
                    raise ComponentError("already_won", f"{named} ends the episode with a win.")
                raise ComponentError("stage_ends", f"{named} ends the episode.")
            recap += _announced(action) + step.shown.text
        now = self.inner.observe()
        shown = now.shown
        if not self.active.env.about.markov:  # the last answer alone would not even state the task
            shown = Observation(recap if self.stage.recap else first.shown.text, now.shown.data)
        change = Change(self.label, "replay", first.shown.text, shown.text)
        return Start(now.made, shown, (*first.changes, *idle, change, *now.changes))


def unfolded(recap: str, actions: Sequence[Action]) -> tuple[str, list[tuple[Action, str]]]:
    """Return a recap as the first observation and its steps, or whole if it does not show them."""
    texts = []
    rest = recap
    for action in actions:
        text, found, rest = rest.partition(_announced(action))
        if not found:
            return recap, []
        texts.append(text)
    first, *answers = [*texts, rest]
    return first, list(zip(actions, answers, strict=True))


def _announced(action: Action) -> str:
    return f"\n> {action}\n"
