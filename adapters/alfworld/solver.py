"""Wins a game from any state, by searching as a player must.

A known solution walks straight to a hidden object, which no policy can learn. This solver reads the
hidden state only to foresee what each command will show: it looks in one place after another, in a
fixed order, and acts on what has been seen.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

Fact = tuple[str, ...]  # a predicate and its arguments
# Places are searched in this order: large surfaces first, and those that come by the dozen last.
EARLY = ("countertop", "diningtable", "desk", "coffeetable", "sidetable", "dresser", "bed", "sofa")
LATE = ("shelf", "garbagecan", "fridge", "microwave", "safe", "cabinet", "drawer")
TREATMENTS = {
    "isclean": ("clean", "sinkbasin"),
    "ishot": ("heat", "microwave"),
    "iscool": ("cool", "fridge"),
}


class Unsolvable(Exception):
    pass


def solve(problem: str, grammar: str, facts: Iterable[Fact], visited: list[str]) -> list[str]:
    """Return commands that reach the goal of a PDDL problem, or none if it finds no way."""
    put = "move {} to {}" if "move {o} to {r}" in grammar else "put {} in/on {}"
    with suppress(Unsolvable):
        return Solver(facts, visited, put).reach(problem.lower().partition("(:goal")[2])
    return []


class Solver:
    """A copy of the room, which follows the commands that are written down."""

    def __init__(self, facts: Iterable[Fact], visited: list[str], put: str) -> None:
        self.commands: list[str] = []
        self.put, self.visited = put, list(visited)
        self.facts: dict[str, set[Fact]] = defaultdict(set)
        for predicate, *arguments in facts:
            self.facts[predicate].add(tuple(arguments))
        self.location = {fact[0]: fact[1] for fact in self.facts["receptacleatlocation"]}
        self.places = sorted(self.location, key=_search_order)
        self.closed = {place for (place,) in self.facts["openable"] - self.facts["opened"]}
        self.inside = self.facts["inreceptacle"]
        self.here = next(at for _, at in self.facts["atlocation"])
        self.held = next((thing for _, thing in self.facts["holds"]), None)

    def reach(self, goal: str) -> list[str]:
        """Return the commands that fulfil a PDDL goal of one of the six task types."""
        things = re.findall(r"\(objecttype \S+ (\w+)type\)", goal)
        targets = re.findall(r"\(receptacletype \S+ (\w+)type\)", goal)
        wanted = next((kind for kind in things if not kind.endswith("lamp")), None)
        if wanted is None:
            raise Unsolvable
        if self.held and _kind(self.held) != wanted:
            self._drop(self.held)
        if lamp := next((kind for kind in things if kind != wanted), None):
            self._hold(wanted, lambda thing: True)
            self.commands.append(f"use {self._find(lamp, lambda thing: True)[0]}")
        else:
            states = [state for state in TREATMENTS if f"({state} " in goal]
            self._deliver(wanted, len(things), states, targets)
        return self.commands

    def _deliver(self, wanted: str, count: int, states: list[str], targets: list[str]) -> None:
        def delivered(place: str) -> list[str]:
            seen = self._contents(place, wanted) if self._seen(place) else []
            return [thing for thing in seen if all((thing,) in self.facts[s] for s in states)]

        def best() -> str:
            return self._nearest(targets, lambda place: -len(delivered(place)))

        while len(delivered(best())) < count:
            thing = self._hold(wanted, lambda thing: thing not in delivered(best()))
            for state in (state for state in states if (thing,) not in self.facts[state]):
                verb, appliance = TREATMENTS[state]
                self._go(place := self._nearest([appliance]))
                self.commands.append(f"{verb} {thing} with {place}")
                self.facts[state].add((thing,))
            self._place(thing, best())

    def _hold(self, kind: str, useful: Callable[[str], bool]) -> str:
        if not self.held:
            thing, place = self._find(kind, useful)
            self.commands.append(f"take {thing} from {place}")
            self.inside.remove((thing, place))
            self.held = thing
        return self.held

    def _find(self, kind: str, useful: Callable[[str], bool]) -> tuple[str, str]:
        """Go to a thing of this kind: one that was seen, or else the first that a search finds."""

        def order(place: str) -> tuple[bool, bool, bool]:
            likely = self._fits(place, kind) or (kind.endswith("lamp") and _kind(place) in EARLY)
            seen = self._seen(place)
            return not (seen or likely), self.location[place] != self.here, not seen

        left = list(self.places)
        while left:
            left.remove(place := min(left, key=order))
            things = list(filter(useful, self._contents(place, kind)))
            if things or not self._seen(place):
                self._open(place)
            if things:
                return things[0], place
        raise Unsolvable

    def _drop(self, thing: str) -> None:
        fitting = [_kind(place) for place in self.places if self._fits(place, _kind(thing))]
        self._place(thing, self._nearest(fitting))

    def _place(self, thing: str, place: str) -> None:
        self._open(place)
        self.commands.append(self.put.format(thing, place))
        self.inside.add((thing, place))
        self.held = None

    def _open(self, place: str) -> None:
        self._go(place)
        if place in self.closed:
            self.commands.append(f"open {place}")
            self.closed.remove(place)

    def _go(self, place: str) -> None:
        if self.location[place] != self.here:
            self.commands.append(f"go to {place}")
            self.here = self.location[place]
        self.visited.append(place)

    def _nearest(self, kinds: list[str], rank: Callable[[str], int] = lambda place: 0) -> str:
        if not (found := [place for place in self.places if _kind(place) in kinds]):
            raise Unsolvable
        return min(found, key=lambda place: (rank(place), self.location[place] != self.here))

    def _seen(self, place: str) -> bool:
        return place in self.visited and place not in self.closed

    def _fits(self, place: str, kind: str) -> bool:
        return (f"{_kind(place)}type", f"{kind}type") in self.facts["cancontain"]

    def _contents(self, place: str, kind: str) -> list[str]:
        """Return the things of a kind in a place, in the order that the game lists them."""
        things = (thing for thing, at in self.inside if at == place and _kind(thing) == kind)
        return sorted(things, key=_number, reverse=True)


def _search_order(place: str) -> tuple[bool, int, str, int]:
    """Count down, so that a player knows when a kind is used up. Two digits come last."""
    order, kind, number = (*EARLY, "", *LATE), _kind(place), _number(place)
    rank = order.index(kind if kind in order else "")
    return number > 9, rank, kind, number if number > 9 else -number


def _kind(name: str) -> str:
    return name.rpartition(" ")[0]


def _number(name: str) -> int:
    return int(name.rpartition(" ")[2])
