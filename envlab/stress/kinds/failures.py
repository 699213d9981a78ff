"""Conditions under which an action does not go through."""

import random

from envlab.core.records import REPLY
from envlab.harness.values import values_of
from envlab.loop.probes import verb
from envlab.stress.kind import ConditionKind, Laid, Spot
from envlab.stress.reference import Reference

OWN_REFUSAL = "{own}"


class PassingError(ConditionKind):
    name = "passing_error"
    summary = "An action fails at first, and works when it is tried again."
    advice = "If an action fails or is refused with a passing error, check and try it again."
    wordings = (
        "[blocked] That is not possible right now.",
        OWN_REFUSAL,
        "Error: the service is busy. Try again.",
        "Error: 503 Service Unavailable",
        "Error: the request timed out.",
        "Too many requests, please retry.",
        "Error: temporary failure, nothing was done",
        "The connection was lost. Send it once more.",
        "Error: the resource is locked for a moment",
        "That did not go through.",
    )
    held_out_wordings = (
        "Error: 502 Bad Gateway",
        "Error: the backend is restarting, come back shortly",
        "Something went wrong on our side. Please repeat that.",
    )

    def spots(self, reference: Reference) -> list[Spot]:
        return [Spot(place, times) for place in reference.verbs for times in (1, 2)]

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        if wording == OWN_REFUSAL:
            wording = reference.about.refusal or self.wordings[0]
        return self.contract("passing_error", verb=spot.place, times=spot.strength, message=wording)


class ClosedPath(ConditionKind):
    name = "closed_path"
    summary = "A name no longer works, and the error gives another that does."
    advice = "If an error names a replacement, use that name in place of the old one."
    wordings = (
        "Error: {old} has moved. Use {new} instead.",
        "Error: {old} is retired, its successor is {new}",
        "{old} is out of service for good. Go through {new}.",
        "Error: 301 Moved Permanently: {new}",
        "Error: use {new} in place of {old}",
        "{new} has replaced {old}.",
        "Error: unknown name. Did you mean {new}?",
        "Error: {old} was merged into {new}",
    )
    held_out_wordings = (
        "Error: {old} is now called {new}",
        "Error: this one is archived. The current one is {new}.",
        "Try {new}, since {old} no longer exists.",
    )

    def spots(self, reference: Reference) -> list[Spot]:
        named = [verb(action) for action in reference.path if values_of(action)]
        return [Spot(place) for place in dict.fromkeys(named)]

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        named = [own for own in reference.path if verb(own) == spot.place and values_of(own)]
        old = values_of(named[-1])[0]
        new = another_name(old, rng)
        if any(new in text for text in reference.texts):
            return None
        message = wording.format(old=old, new=new)
        return self.contract("closed_path", verb=spot.place, old=old, new=new, message=message)


class SilentFailure(ConditionKind):
    """The answer has a sign that nothing was done, or no policy could tell it from a success."""

    name = "silent_failure"
    summary = "An action is answered as a success, and has changed nothing."
    advice = "If an answer says that nothing was changed or saved, do that step again."
    wordings = (
        "{} (0 records changed)",
        "{} Warning: the change was not saved.",
        "{} [dry run]",
        "{} (rolled back)",
        "OK: {} Nothing was updated.",
        "{} (applied: false)",
        "{} But it has had no effect.",
        "Success. {} (0 of 1 done)",
    )
    held_out_wordings = (
        "{} (rows affected: 0)",
        "{} Note: the write was discarded.",
        "{} [not committed]",
    )

    def spots(self, reference: Reference) -> list[Spot]:
        telling = {reveal.verb for reveal in reference.reveals}
        return [Spot(place) for place in reference.verbs if place not in telling]

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        step = reference.steps[reference.first(spot.place)]
        if step.sent.name == REPLY.name or not step.shown.text:
            return None
        answer = wording.format(step.shown.text)
        return self.contract("silent_failure", action=str(step.sent), answer=answer)


def another_name(name: str, rng: random.Random) -> str:
    """Return a name of the same form: with other digits, or with some added to its first word."""
    if " " in name and name[-1].isdecimal():
        return f"{name.rpartition(' ')[0]} {rng.randint(41, 99)}"
    if any(character.isdecimal() for character in name):
        return "".join(rng.choice("123456789") if own.isdecimal() else own for own in name)
    word = name.replace("@", " ").split()[0] if name.strip(" @") else name
    return name.replace(word, f"{word}{rng.randint(2, 99)}", 1)
