"""Teachers: each knows a way to win from a state that the policy has reached."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from envlab import store
from envlab.core.records import Action
from envlab.harness.game import Episode, Game, begin, blamed
from envlab.harness.layer import Leg
from envlab.harness.stack import Stack
from envlab.rigger.probes import solution_of
from envlab.rigger.settings import TeacherKind
from envlab.rollout.runner import turn_of
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import Policy, seed_of
from envlab.store import Arm, Label

OWN_WINS = 3  # of a task, that are tried
Plan = list[Action]  # actions that win from some state


@dataclass
class Teacher:
    """Asks its `kinds` in order. `control` names the arm whose own wins it may use."""

    kinds: tuple[TeacherKind, ...]
    sampler: Sampler
    control: Arm | None
    model: Policy | None
    tries: int  # of the model
    max_steps: int | None
    _known: dict[tuple[str, ...], Plan | None] = field(default_factory=dict)

    def plan(self, game: Game) -> Plan | None:
        """Return actions that win the game's current task from here, if a teacher knows any."""
        leg = game.top.active.leg
        if (key := _key(leg, [])) not in self._known:
            plans = (self._ask(kind, game) for kind in self.kinds)
            self._known[key] = plan = next((plan for plan in plans if plan is not None), None)
            for n in range(1, len(plan or ()) + 1):  # following a plan needs no new one
                self._known.setdefault(_key(leg, (plan or [])[:n]), (plan or [])[n:])
        return self._known[key]

    def wins(self, leg: Leg, plan: Plan) -> bool:
        """Return whether a plan wins after a leg's actions, with none of its own refused."""
        with self._after(leg, 0, len(plan)) as game:
            for action in plan:
                if not game.over and game.step(action).refused:
                    return False
            return game.finish().outcome == "won"

    def play(self, stack: Stack, seed: int) -> tuple[Episode, list[Label]]:
        """Play a stack as long as a teacher knows how, and label each step."""
        episode, labels = Episode(stack, seed), list[Label]()
        with blamed(episode), begin(episode, self.sampler.benchmarks, self.max_steps) as game:
            while not game.over and (plan := self.plan(game)):
                self.sampler.job.watch(episode)
                labels.append(label_of(game, plan[0]))
                game.step(plan[0])
            game.finish()
        return episode, labels

    def _ask(self, kind: TeacherKind, game: Game) -> Plan | None:
        leg, sampler = game.top.active.leg, self.sampler
        if kind == "solver":
            return game.top.active.env.solution_from_here()
        if kind == "model":
            return self._roll_out(leg)
        if kind == "wins":
            paths = store.episodes.own_wins(sampler.db, leg, self.control, OWN_WINS)
        else:
            paths = [solution_of(_bare(leg), sampler.benchmarks) or []]
        suffixes = sorted((path[n:] for path in paths for n in range(len(path))), key=len)
        admissible = game.admissible()
        possible = (suffix for suffix in suffixes if not admissible or suffix[0] in admissible)
        return next((suffix for suffix in possible if self.wins(leg, suffix)), None)

    def _roll_out(self, leg: Leg) -> Plan | None:
        assert self.model
        source, job = self.sampler.benchmarks, self.sampler.job
        steps = self.max_steps or source.about(leg.benchmark).max_steps
        for attempt in range(self.tries):
            seed = seed_of(self.sampler.seed, _key(leg, []), attempt)
            with self._after(leg, seed, steps) as game:
                while not game.over:
                    job.watch(game.episode)
                    game.step(self.model.act(turn_of(game, source), job.cancelled)[0])
                if game.finish().outcome == "won":
                    return [s.sent for s in game.episode.steps[len(leg.actions) :] if not s.refused]
        return None

    @contextmanager
    def _after(self, leg: Leg, seed: int, steps: int) -> Iterator[Game]:
        """Yield a copy of the bare task that has run the leg's actions, with `steps` left."""
        episode = Episode(_bare(leg), seed)
        with begin(episode, self.sampler.benchmarks, len(leg.actions) + steps) as game:
            for action in leg.actions:
                game.step(action)
            yield game


def label_of(game: Game, action: Action) -> Label:
    """Return an action as the label of a game's current state."""
    return Label(n=len(game.episode.steps) + 1, sent=action, admissible=game.admissible())


def _bare(leg: Leg) -> Stack:
    return Stack(benchmark=leg.benchmark, task=leg.task, seed=leg.seed)


def _key(leg: Leg, more: Plan) -> tuple[str, ...]:
    return leg.benchmark, leg.task, str(leg.seed), *(a.key for a in [*leg.actions, *more])
