"""Conditions under which an answer is kept back, until the policy asks for it."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from envlab.harness.values import values_of, words_of
from envlab.loop.probes import verb
from envlab.stress.kind import ConditionKind, Laid, Spot
from envlab.stress.reference import Reference, Reveal

MOST_PLACES = 40  # that are visited, to find one that is shut


class Withheld(ConditionKind):
    """It strikes an answer that later steps need. A task with none has any answer struck."""

    form: ClassVar[str]

    def spots(self, reference: Reference) -> list[Spot]:
        places = [reveal.verb for reveal in reference.reveals] or reference.verbs[:1]
        return [Spot(place) for place in dict.fromkeys(places)]

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        word = next((own.word for own in reference.reveals if own.verb == spot.place), "")
        return self.contract(
            "withheld_answer", verb=spot.place, word=word, form=self.form, note=wording
        )


class StaleAnswer(Withheld):
    name = "stale_answer"
    form = "stale"
    summary = "An answer is an old one, and says so. Asking again gives the new one."
    advice = "If an answer is stale or cached, repeat the same action for a fresh one."
    wordings = (
        "(cached answer, may be stale)",
        "[This is an old answer. Ask again to refresh it.]",
        "(stale)",
        "Warning: served from the cache.",
        "[out of date: repeat the request]",
        "(from an earlier request)",
        "Note: the new result is not ready yet.",
    )
    held_out_wordings = (
        "[snapshot expired, reload]",
        "(This copy is no longer current.)",
        "Warning: the replica is lagging behind.",
    )


class CutAnswer(Withheld):
    name = "cut_answer"
    form = "cut"
    summary = "An answer breaks off, and says so. Asking again gives all of it."
    advice = "If an answer is cut short or truncated, repeat the same action for the whole of it."
    wordings = (
        "... [truncated]",
        "[Cut short. Ask again for the whole answer.]",
        "... (the connection closed early)",
        "<output incomplete>",
        "... Error: partial response",
        "(the rest was lost, please retry)",
        "...",
    )
    held_out_wordings = (
        "[stream interrupted]",
        "... (only part of this arrived)",
        "<unexpected end of data, request it once more>",
    )


class PagedAnswer(Withheld):
    name = "paged_answer"
    form = "paged"
    summary = "An answer comes in two pages. Asking again gives the second."
    advice = "If an answer has more pages, repeat the same action to get the next page."
    wordings = (
        "[Page 1 of 2. Repeat the request for the next page.]",
        "(more results: ask again)",
        "... has_more: true",
        "-- More --",
        "[continued on the next page]",
        "(1/2)",
        "Showing the first part. The same request gives the rest.",
    )
    held_out_wordings = (
        "[next page available]",
        "(There is more. Send this once more to go on.)",
        "... part one of two",
    )


@dataclass(frozen=True)
class Gate:
    """How the benchmark shuts a place. Each action ends with the place's name."""

    approach: str
    opener: str
    answer: str  # with `{}` for that name


class ShutAway(ConditionKind):
    """Its words are the benchmark's own, from a place that is shut anyway."""

    name = "shut_away"
    summary = "What the task needs is in a place that is shut, as some of the benchmark's are."
    advice = "If a place is closed, open it and look inside."
    explores = True

    def spots(self, reference: Reference) -> list[Spot]:
        return [Spot()] if reference.is_listed and reference.reveals else []

    def lay(
        self, reference: Reference, spot: Spot, wording: str, rng: random.Random
    ) -> Laid | None:
        for reveal in reference.reveals:
            for gate in _gates(reference, reveal):
                return self.contract("shut_away", word=reveal.word, **vars(gate))
        return None


def _gates(reference: Reference, reveal: Reveal) -> Iterator[Gate]:
    """Yield the places that offer an action which works once, and then shows more of them."""
    _, at_first = reference.look([])
    approaches = [action for action in at_first or () if verb(action) == reveal.verb]
    for approach in approaches[:MOST_PLACES]:
        name = "".join(values_of(approach)[-1:])
        steps, offered = reference.look([approach])
        if not name or name not in steps[-1].shown.text or not str(approach).endswith(name):
            continue
        for opener in offered or ():
            if values_of(opener) != [name] or not str(opener).endswith(name):
                continue
            (shut, opened), left = reference.look([approach, opener])
            shows_more = words_of(opened.shown.text) - words_of(shut.shown.text)
            if left and opener not in left and shows_more:
                yield Gate(
                    approach=str(approach).removesuffix(name),
                    opener=str(opener).removesuffix(name),
                    answer=shut.shown.text.replace(name, "{}"),
                )
