"""The list of review cards: filtered, sorted, and as rows."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.store.candidates import Listed
from envlab.views.formatting import spaced, standing

FIELDS: dict[str, Callable[[Listed], object]] = {
    "id": lambda one: one.id,
    "state": standing,
    "verdict": lambda one: one.verdict,
    "task": lambda one: one.task,
    "weakness": lambda one: one.weakness,
    "way": lambda one: one.way,
    "round": lambda one: one.round,
}


class Order(StrEnum):
    WAITING = "waiting"
    TASK = "task"
    SUCCESS = "success"
    RANDOM = "random"
    GIVEN = "given"


ORDERS = {
    Order.WAITING: "those that wait first",
    Order.TASK: "by task",
    Order.SUCCESS: "the most often won first",
    Order.RANDOM: "the most often won at random first",
    Order.GIVEN: "those that give most away first",
}


def arranged(cards: Sequence[Listed], search: str, order: Order) -> list[Listed]:
    """Return the cards that fit every word of `search`. A wrong filter is an `InputError`."""
    tests = [_test(word) for word in search.lower().split()]
    found = [one for one in cards if all(test(one) for test in tests)]
    if order is Order.TASK:
        return sorted(found, key=lambda one: (len(one.task), one.task))
    return sorted(found, key=lambda one: -_share(one, order))


def title(one: Listed) -> str:
    """Return a card's task, or for a card of many tasks its round, size and name."""
    if one.card:
        return f"r{one.round} {one.candidates}× {spaced(one.card)}"
    return one.task


def figure(one: Listed, order: Order) -> str:
    """Return the count by which a card is sorted, or else its wins."""
    rate = _rate(one, Order.SUCCESS if order in (Order.WAITING, Order.TASK) else order)
    return f"{rate.wins}/{rate.n}" if rate and rate.n else ""


def _rate(one: Listed, order: Order) -> Rate | None:
    given = Rate(*one.report.given) if one.report.given else None
    return {Order.SUCCESS: one.rate, Order.RANDOM: one.report.random, Order.GIVEN: given}.get(order)


def _share(one: Listed, order: Order) -> float:
    rate = _rate(one, order)
    return rate.wins / rate.n if rate and rate.n else -1


def _test(word: str) -> Callable[[Listed], bool]:
    key, colon, value = word.partition(":")
    if not colon:
        return lambda one: spaced(word) in _text(one.task, one.weakness, one.body, standing(one))
    if key not in FIELDS or not value:
        raise InputError(f"{word} is no filter. There are: {', '.join(f'{k}:' for k in FIELDS)}")
    wanted = [spaced(part) for part in value.split(",")]
    if key == "weakness":  # a teacher's has its verb too
        return lambda one: _text(one.weakness).partition(" (")[0] in wanted
    return lambda one: _text(FIELDS[key](one)) in (*wanted, spaced(value))


def _text(*values: object) -> str:
    return spaced(" ".join(str(value) for value in values if value)).lower()
