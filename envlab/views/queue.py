"""The list of review cards: filtered, sorted, and as rows."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from envlab.core.errors import InputError
from envlab.core.rate import Rate
from envlab.core.text import counted
from envlab.store.candidates import Listed
from envlab.views.formatting import spaced, standing

FIELDS: dict[str, Callable[[Listed], object]] = {
    "id": lambda card: card.id,
    "state": standing,
    "verdict": lambda card: card.verdict,
    "task": lambda card: card.task,
    "weakness": lambda card: card.weakness,
    "way": lambda card: card.way,
    "round": lambda card: card.round,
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
    found = [card for card in cards if all(test(card) for test in tests)]
    if order is Order.TASK:
        return sorted(found, key=lambda card: (len(card.task), card.task))
    return sorted(found, key=lambda card: -_share(card, order))


def title(card: Listed) -> str:
    """Return a card's task, or for a card of many tasks its weakness, size and round."""
    if card.card:
        round = f", round {card.round}" if card.round > 1 else ""
        return f"{spaced(card.card)}: {counted(card.candidates, 'task')}{round}"
    return card.task


def figure(card: Listed, order: Order) -> str:
    """Return the count by which a card is sorted, or else its wins."""
    rate = _rate(card, Order.SUCCESS if order in (Order.WAITING, Order.TASK) else order)
    return f"{rate.wins}/{rate.n}" if rate and rate.n else ""


def _rate(card: Listed, order: Order) -> Rate | None:
    given = Rate(*card.report.given) if card.report.given else None
    return {Order.SUCCESS: card.rate, Order.RANDOM: card.report.random, Order.GIVEN: given}.get(
        order
    )


def _share(card: Listed, order: Order) -> float:
    rate = _rate(card, order)
    return rate.wins / rate.n if rate and rate.n else -1


def _test(word: str) -> Callable[[Listed], bool]:
    key, colon, value = word.partition(":")
    if not colon:
        return lambda card: (
            spaced(word) in _text(card.task, card.weakness, card.body, standing(card))
        )
    if key not in FIELDS or not value:
        raise InputError(f"{word} is no filter. There are: {', '.join(f'{k}:' for k in FIELDS)}")
    wanted = [spaced(part) for part in value.split(",")]
    if key == "weakness":  # a teacher's has its verb too
        return lambda card: _text(card.weakness).partition(" (")[0] in wanted
    return lambda card: _text(FIELDS[key](card)) in (*wanted, spaced(value))


def _text(*values: object) -> str:
    return spaced(" ".join(str(value) for value in values if value)).lower()
