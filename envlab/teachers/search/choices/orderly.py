"""Plays an outline as a policy could: each choice rests on what the episode has shown so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from envlab.core.records import Action
from envlab.teachers.search.choices.habits import Habits
from envlab.teachers.search.choices.names import Goal, Name, kind_of, names_in, names_of
from envlab.teachers.search.choices.outline import Bound, KeyStep, Outline, fits

Place = tuple[Action, ...]  # the approach that leads there, such as to go somewhere and open it


@dataclass(frozen=True)
class PlaceVisit:
    """A state of the episode."""

    action: Action | None
    shown: str
    listed: Sequence[Action]
    place: Place


@dataclass
class Orderly:
    """Tell it each state with `see`, and ask it for the next action with `choose`."""

    outline: Outline
    goal: Goal
    habits: Habits
    visits: list[PlaceVisit] = field(default_factory=list)
    done: int = 0  # key steps
    bound: Bound = field(default_factory=dict)
    _shown: set[Name] = field(default_factory=set)
    _since: int = 0  # the visit after the last key step
    _tried: list[Place] = field(default_factory=list)  # by itself, since then

    def see(self, action: Action | None, shown: str, listed: Sequence[Action]) -> None:
        """Take in the state that an accepted action has led to, or the first one."""
        place = self._place_after(action) if action else ()
        self.visits.append(PlaceVisit(action, shown, listed, place))
        self._shown.update(names_in(shown))
        if action and (step := self._step) and (bound := step.binding(action, self.bound)):
            self.bound = bound
            self.done += 1
            self._since = len(self.visits) - 1
            self._tried = []

    def choose(self) -> Action | None:
        """Return the next key step if it is listed, or else the next place to look for it."""
        step = self._step
        if step is None:
            return None
        if offered := self._offered(step, self.visits[-1]):
            return min(offered, key=self._order_shown)
        options = self._options(self.visits[-1].listed)
        options = [action for action in options if self._place_after(action) not in self._tried]
        chosen = self._seek(step, options) if step.sought else self._approach(step, options)
        if chosen:
            self._tried.append(self._place_after(chosen))
        return chosen

    def strayed(self) -> int | None:
        """Return the visit after the last step that has taken actions away to no purpose."""
        strays: list[int] = []
        for n in range(self._since + 1, len(self.visits)):
            before, visit = self.visits[n - 1 : n + 1]
            assert visit.action
            is_approach = self.habits.depth(visit.action) is not None
            if is_approach or all(action in visit.listed for action in before.listed):
                continue
            if strays and visit.listed == self.visits[strays[-1] - 1].listed:
                strays.pop()
            else:
                strays.append(n)
        return strays[-1] if strays else None

    @property
    def _step(self) -> KeyStep | None:
        return self.outline[self.done] if self.done < len(self.outline) else None

    def _place_after(self, action: Action) -> Place:
        here = self.visits[-1].place
        depth = self.habits.depth(action)
        return here if depth is None else (*here[:depth], action)

    def _options(self, listed: Sequence[Action]) -> list[Action]:
        return [action for action in listed if self.habits.depth(action) is not None]

    def _offered(self, step: KeyStep, visit: PlaceVisit) -> list[Action]:
        """Return the listed actions that are a key step, on a thing that a text has shown."""

        def is_step(action: Action) -> bool:
            bound = step.binding(action, self.bound)
            return bool(bound and (not step.sought or bound[step.sought] in self._shown))

        return list(filter(is_step, visit.listed))

    def _approach(self, step: KeyStep, options: list[Action]) -> Action | None:
        """Head for a thing that the key step names. Where any of a kind will do, take the first."""
        things = [name for name in step.names[1:] if name and name.word in self.goal.at_hand]

        def leads_there(action: Action) -> bool:
            name = names_of(action)[-1]
            return any(fits(thing, name, self.bound) for thing in things)

        def order(action: Action) -> tuple[int, int]:
            return -len(self._place_after(action)), names_of(action)[-1].number or 0

        return min(filter(leads_there, options), key=order, default=None)

    def _seek(self, step: KeyStep, options: list[Action]) -> Action | None:
        """Go back to where the thing was shown, or else on to the next place in a fixed order."""
        promising = [visit.place for visit in self._showing(step)]
        latest = {_key(visit.place): visit for visit in self.visits}
        deep = [visit.place for visit in self.visits if len(visit.place) > 1]
        looked_into = {names_of(place[-1])[-1] for place in deep}  # perhaps from a place nearby

        def is_promising(place: Place) -> bool:
            return any(other[: len(place)] == place for other in promising)

        def is_searched(place: Place) -> bool:
            if _key(place) not in latest:
                return len(place) == 1 and names_of(place[0])[-1] in looked_into
            inside = self._options(latest[_key(place)].listed)
            deeper = [action for action in inside if self.habits.depth(action) == len(place)]
            return all(is_searched((*place, action)) for action in deeper)

        def order(action: Action) -> tuple[object, ...]:
            place = self._place_after(action)
            turn = self.habits.rank(action), kind_of(action), self._order_at_start(action)
            return not is_promising(place), -len(place), *turn

        def is_open(action: Action) -> bool:
            place = self._place_after(action)
            return is_promising(place) or (self._fits_goal(place) and not is_searched(place))

        return min(filter(is_open, options), key=order, default=None)

    def _showing(self, step: KeyStep) -> list[PlaceVisit]:
        """Return the visits that offered the key step, or showed its thing before it was due."""
        sought = step.sought
        assert sought

        def shows(visit: PlaceVisit) -> bool:
            return any(fits(sought, name, self.bound) for name in names_in(visit.shown))

        return [
            visit
            for n, visit in enumerate(self.visits)
            if visit.place and (self._offered(step, visit) or (n < self._since and shows(visit)))
        ]

    def _fits_goal(self, place: Place) -> bool:
        named = filter(self.habits.is_named_by_goal, place)
        return all(self.goal.named_by(action) for action in named)

    def _order_shown(self, action: Action) -> list[int]:
        return _positions(action, names_in(self.visits[-1].shown))

    def _order_at_start(self, action: Action) -> list[int]:
        return _positions(action, names_in(self.visits[0].shown))


def _positions(action: Action, shown: tuple[Name, ...]) -> list[int]:
    return [shown.index(name) if name in shown else len(shown) for name in names_of(action)[1:]]


def _key(place: Place) -> tuple[str, ...]:
    return tuple(map(str, place))
