"""Contract: sandboxed hooks around each step.

Only an action, a reason or an observation is ever taken from the sandbox. Reward and
termination are copied from the inner step, which is what keeps the verifier out of reach.
"""

from dataclasses import dataclass, replace
from typing import Any

from envlab.core.errors import ComponentError
from envlab.core.records import Action, Observation, State, misuse, ordered
from envlab.harness.layer import Change, Layer, Start, Step
from envlab.harness.outline import ADMISSIBLE, outline
from envlab.harness.parsing import parse
from envlab.harness.sandbox import Sandbox
from envlab.harness.stack import Contract, Stack

MENU = "admissible_commands"  # in an observation's data, as upstream has it
Extras = dict[str, str]  # the `repr` of each key and value. Only a sandbox ever reads them


@dataclass(frozen=True)
class Block:
    reason: str
    as_refusal: bool  # the agent sees the reason alone, as if the benchmark had answered


def shared_extras(stack: Stack) -> Extras | None:
    """Return a place for the extras of a stack's `_Rules` classes, if several could use them."""
    sources = [c.source for c in stack.components if isinstance(c, Contract)]
    return {} if sum("_Rules" in s and "extras" in s for s in sources) > 1 else None


class ContractLayer(Layer):
    def __init__(
        self, inner: Layer, contract: Contract, label: str, seed: int, extras: Extras | None
    ) -> None:
        self.inner = inner
        self.label = label
        declared = outline(contract, label)
        self.hooks = declared.hooks
        self.is_class = declared.is_class
        self.extras = extras if self.is_class else None
        self.reads_menu = MENU in contract.source  # the others are spared the benchmark's call
        self.menu: list[Action] | None = None  # if it differs from the inner layer's
        params = declared.bind(contract.params, label)
        self.sandbox = Sandbox(label, contract.source, self.is_class, params, f"{seed} {label}")

    def reset(self) -> Start:
        self.seen = self._with_menu(self.inner.reset())
        self.now = self._shown(self.seen)
        return self.now

    def admissible(self) -> list[Action] | None:
        return self.inner.admissible() if self.menu is None else self.menu

    def observe(self) -> Start:
        # Not filtered again: a hook with memory must run once for each thing that is seen.
        return Start(self.seen.made, self.now.shown)

    def step(self, action: Action) -> Step:
        verdict = self._filter_action(action)
        if isinstance(verdict, Block):
            return self._block(action, verdict)
        step = self.inner.step(verdict)
        rewrite = Change(self.label, "filter_action", str(action), str(verdict))
        changes = (rewrite, *step.changes) if verdict != action else step.changes
        self.seen = self._with_menu(Start(step.made, step.shown, changes))
        if step.blocked is None and "modify_transition" in self.hooks:
            self.seen = self._changed(
                self.seen, "modify_transition", self._transition(verdict, step)
            )
        self.now = self._shown(self.seen)
        return replace(step, sent=action, shown=self.now.shown, changes=self.now.changes)

    def _block(self, action: Action, block: Block) -> Step:
        current = self.inner.observe()
        reason = block.reason
        change = Change(self.label, "filter_action", str(action), f"[blocked] {reason}")
        seen = self._with_menu(Start(current.made, current.shown, (change,)))
        now = self._shown(seen)
        # Added after the filter, as upstream does, so that the filter cannot lose the reason.
        notice = Observation(f"[blocked] {reason}\n\n{now.shown.text}", now.shown.data)
        notice = replace(notice, text=reason) if block.as_refusal else notice
        return Step(action, None, current.made, notice, reason, changes=now.changes)

    def _filter_action(self, action: Action) -> Action | Block:
        if "filter_action" not in self.hooks:
            return action
        match reply := self._call("filter_action", action=[action.name, action.kwargs]):
            case {"type": "Action", "name": str(name), "kwargs": dict(kwargs)}:
                return ordered(Action(name, kwargs), self.active.tools)
            case {"type": "Blocked", "reason": str(reason), "as_refusal": True}:
                if reason := reason or self.active.env.about.refusal:
                    return Block(reason, True)
                said = "this benchmark has no one refusal, so give Blocked the text to show"
                raise ComponentError("return_type", f"{self.label}: {said}.")
            case {"type": "Blocked", "reason": str(reason)}:
                return Block(reason, False)
        raise self._wrong("filter_action", "an Action(name, kwargs) or Blocked(reason)", reply)

    def _transition(self, action: Action, step: Step) -> Observation:
        outcome = [step.reward, step.terminated, step.truncated]
        reply = self._call(
            "modify_transition",
            action=[action.name, action.kwargs],
            observation=[step.shown.text, self.seen.shown.data],
            outcome=outcome,
            refused=step.refused,
        )
        if reply.get("type") != "EnvResponse":
            raise self._wrong("modify_transition", "an EnvResponse", reply)
        if reply.get("outcome") != outcome:
            said = "modify_transition changed reward or termination, which only the benchmark sets"
            raise ComponentError("outcome", f"{self.label}: {said}.")
        return self._observation("modify_transition", reply.get("observation"))

    def _shown(self, seen: Start) -> Start:
        """Filter an observation, and then the actions that are offered with it."""
        now = self._narrowed(self._filtered(seen))
        if ADMISSIBLE not in self.hooks or not (offered := self.admissible()):
            return now
        known = {str(action): action for action in offered}
        tools = self.active.tools
        match reply := self._call(ADMISSIBLE, commands=list(known)):
            case {"type": "list", "commands": [_, *_] as texts}:
                kept = {t: known.get(t) or ordered(parse(str(t), tools), tools) for t in texts}
            case _:
                raise self._wrong(ADMISSIBLE, "a list of one or more texts", reply)
        if problem := next(filter(None, (misuse(a, tools) for a in kept.values())), None):
            raise ComponentError("return_type", f"{self.label}: {ADMISSIBLE}: {problem}")
        if list(kept) == list(known):
            return now
        self.menu = list(kept.values())
        change = Change(self.label, "admissible", "\n".join(known), "\n".join(kept))
        return replace(now, changes=(*now.changes, change))

    def _filtered(self, seen: Start) -> Start:
        hook = "filter_observation"
        if hook not in self.hooks:
            return seen
        reply = self._call(hook, observation=[seen.shown.text, seen.shown.data])
        return self._changed(seen, hook, self._observation(hook, reply))

    def _with_menu(self, seen: Start) -> Start:
        self.offered = self.reads_menu and self.inner.admissible()
        if not self.offered:
            return seen
        data = {**seen.shown.data, MENU: list(map(str, self.offered))}
        return replace(seen, shown=Observation(seen.shown.text, data))

    def _narrowed(self, now: Start) -> Start:
        """Keep those admissible actions that the hooks have left in the data, in their order."""
        self.menu = None
        if not self.offered or (wanted := now.shown.data.get(MENU)) is None:
            return now
        if not (isinstance(wanted, list) and all(isinstance(text, str) for text in wanted)):
            raise ComponentError("return_type", f"{self.label}: {MENU} must be a list of texts.")
        known = {str(action): action for action in self.offered}
        if (kept := [text for text in dict.fromkeys(wanted) if text in known]) == list(known):
            return now
        self.menu = [known[text] for text in kept]
        change = Change(self.label, "admissible", "\n".join(known), "\n".join(kept))
        return replace(now, changes=(*now.changes, change))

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
        reply = self.sandbox.call(hook, {**message, "state": self._state(), "extras": self.extras})
        if "edited" in reply:
            said = "is the benchmark's and cannot be set. Keep memory under another name."
            raise ComponentError(
                "outcome", f"{self.label}: env_state.{reply['edited']!s:.80} {said}"
            )
        if self.extras is not None and isinstance(extras := reply.get("extras"), dict):
            self.extras.clear()
            self.extras.update(extras)
        return reply

    def _state(self) -> State:
        """Return the benchmark's state: for a `_Rules` class, in upstream's form."""
        bare = self.active
        state = dict(bare.state())
        if not self.is_class:
            return state
        if bare.env.about.free_setup:
            state["step_count"] = len(bare.leg.actions) - bare.staged
        for name in bare.env.about.joined:
            state[name] = ", ".join(state[name])
        return state

    def _wrong(self, hook: str, wanted: str, reply: Any) -> ComponentError:
        got = reply.get("type") if isinstance(reply, dict) else None
        got = f"{got} with wrong fields" if str(got) in wanted else got
        return ComponentError("return_type", f"{self.label}: {hook} must give {wanted}, not {got}.")
