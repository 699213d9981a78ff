"""Chain: move the agent into a second stack, within one episode."""

from dataclasses import replace

from envlab.core.records import Action, Evaluation, Observation
from envlab.harness.layer import Bare, Change, Layer, Leg, Start, Step
from envlab.harness.stack import Chain

HANDOVER = "A new task begins."


class ChainLayer(Layer):
    def __init__(self, inner: Layer, second: Layer, chain: Chain, label: str) -> None:
        self.inner = self.first = inner
        self.second = second
        self.chain = chain
        self.label = label
        self.graded: list[Evaluation] = []
        self.steps = 0

    def reset(self) -> Start:
        self.inner = self.first
        self.graded = []
        self.steps = 0
        return self.first.reset()

    def step(self, action: Action) -> Step:
        step = self.inner.step(action)
        self.steps += 1
        if self.graded or not (step.ends or self._holds(step, self.active)):
            return step
        self.graded = self.first.evaluate()
        self.inner = self.second
        start = self.second.reset()
        parts = [step.shown.text, HANDOVER, self.active.env.about.instructions, start.shown.text]
        shown = Observation("\n\n".join(filter(None, parts)), start.shown.data)
        change = Change(self.label, "handover", step.shown.text, shown.text)
        changes = (*step.changes, *start.changes, change)
        return replace(step, shown=shown, terminated=False, truncated=False, changes=changes)

    def evaluate(self) -> list[Evaluation]:
        if self.graded:
            return self.graded + self.second.evaluate()
        return self.first.evaluate() + [Evaluation(False, 0.0) for _ in self.chain.next.walk()]

    def legs(self) -> list[Leg]:
        return self.first.legs() + (self.second.legs() if self.graded else [])

    def _holds(self, step: Step, bare: Bare) -> bool:
        when = self.chain.when
        if when is None:
            return False
        state = bare.state() if when.state else {}
        return (
            self.steps >= (when.steps or 0)
            and (when.text or "") in step.made.text
            and all(state.get(name) == value for name, value in when.state.items())
        )
