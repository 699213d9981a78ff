"""Contract: sandboxed hooks around each step.

Only an action, a reason or an observation is ever taken from the sandbox. Reward and
termination are copied from the inner step, which is what keeps the verifier out of reach.
"""

from dataclasses import replace
from typing import Any

from envlab.core.errors import ComponentError
from envlab.core.records import Action, Observation
from envlab.harness.layer import Change, Layer, Start, Step
from envlab.harness.outline import edits, outline
from envlab.harness.sandbox import Sandbox
from envlab.harness.stack import Contract


class ContractLayer(Layer):
    def __init__(self, inner: Layer, contract: Contract, label: str, seed: int) -> None:
        self.inner, self.label = inner, label
        declared = outline(contract.source, label)
        self.hooks = declared.hooks
        params = declared.bind(contract.params, label)
        self.sandbox = Sandbox(label, contract.source, params, f"{seed} {label}")

    def reset(self) -> Start:
        self.seen = self.inner.reset()
        self.now = self._filtered(self.seen)
        return self.now

    def observe(self) -> Start:
        # Not filtered again: a hook with memory must run once for each thing that is seen.
        return Start(self.seen.made, self.now.shown)

    def step(self, action: Action) -> Step:
        verdict = self._filter_action(action)
        if isinstance(verdict, str):
            return self._block(action, verdict)
        step = self.inner.step(verdict)
        rewrite = Change(self.label, "filter_action", str(action), str(verdict))
        changes = (rewrite, *step.changes) if verdict != action else step.changes
        self.seen = Start(step.made, step.shown, changes)
        if step.blocked is None and "modify_transition" in self.hooks:
            self.seen = self._changed(
                self.seen, "modify_transition", self._transition(verdict, step)
            )
        self.now = self._filtered(self.seen)
        return replace(step, sent=action, shown=self.now.shown, changes=self.now.changes)

    def _block(self, action: Action, reason: str) -> Step:
        current = self.inner.observe()
        change = Change(self.label, "filter_action", str(action), f"[blocked] {reason}")
        now = self._filtered(Start(current.made, current.shown, (change,)))
        # Added after the filter, as upstream does, so that the filter cannot lose the reason.
        notice = Observation(f"[blocked] {reason}\n\n{now.shown.text}", now.shown.data)
        return Step(action, None, current.made, notice, reason, changes=now.changes)

    def _filter_action(self, action: Action) -> Action | str:
        if "filter_action" not in self.hooks:
            return action
        match reply := self._call("filter_action", action=[action.name, action.kwargs]):
            case {"type": "Action", "name": str(name), "kwargs": dict(kwargs)}:
                return Action(name, kwargs)
            case {"type": "Blocked", "reason": str(reason)}:
                return reason
        raise self._wrong("filter_action", "an Action(name, kwargs) or Blocked(reason)", reply)

    def _transition(self, action: Action, step: Step) -> Observation:
        outcome = [step.reward, step.terminated, False]
        reply = self._call(
            "modify_transition",
            action=[action.name, action.kwargs],
            observation=[step.shown.text, step.shown.data],
            outcome=outcome,
            refused=step.refused,
        )
        if reply.get("type") != "EnvResponse":
            raise self._wrong("modify_transition", "an EnvResponse", reply)
        if reply.get("outcome") != outcome:
            said = "modify_transition changed reward or termination, which only the benchmark sets"
            raise ComponentError("outcome", f"{self.label}: {said}.")
        return self._observation("modify_transition", reply.get("observation"))

    def _filtered(self, seen: Start) -> Start:
        hook = "filter_observation"
        if hook not in self.hooks:
            return seen
        reply = self._call(hook, observation=[seen.shown.text, seen.shown.data])
        return self._changed(seen, hook, self._observation(hook, reply))

    def _changed(self, seen: Start, hook: str, shown: Observation) -> Start:
        change = Change(self.label, hook, seen.shown.text, shown.text)
        changes = (*seen.changes, change) if change.before != change.after else seen.changes
        return Start(seen.made, shown, changes)

    def _observation(self, hook: str, reply: Any) -> Observation:
        match reply:
            case {"type": "Observation", "text": str(text), "data": dict(data)}:
                return Observation(text, data)
        raise self._wrong(hook, "an Observation(text)", reply)

    def _call(self, hook: str, **message: Any) -> dict[str, Any]:
        reply = self.sandbox.call(hook, {**message, "state": self.active.state()})
        if "edited" in reply:
            raise ComponentError("outcome", f"{self.label}: {edits(str(reply['edited'])[:80])}")
        return reply

    def _wrong(self, hook: str, wanted: str, reply: Any) -> ComponentError:
        got = reply.get("type") if isinstance(reply, dict) else None
        got = f"{got} with wrong fields" if str(got) in wanted else got
        return ComponentError("return_type", f"{self.label}: {hook} must give {wanted}, not {got}.")
