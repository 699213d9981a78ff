"""A recipe's teachers as one: asks them in order, remembers their plans, and labels episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from envlab import store
from envlab.core.records import Action
from envlab.harness.detours import way_to
from envlab.harness.game import Episode, Game, run, sound
from envlab.harness.layer import Leg, Source
from envlab.harness.stack import Stack
from envlab.loop.teacher import Teacher
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Label, Links, Purpose, Rollout
from envlab.store.episodes import TEACHER_POLICY

Plan = list[Action]  # actions that win from some state


@dataclass(frozen=True)
class LabelledEpisode:
    episode: Episode
    labels: list[Label]


@dataclass
class Teachers:
    teachers: Sequence[Teacher]
    sampler: Sampler
    max_steps: int | None
    hash: str  # of their names, files and models
    _plans: dict[tuple[str, ...], Plan | None] = field(default_factory=dict)  # by state

    def plan(self, game: Game) -> Plan | None:
        """Return actions that win the game's current task from here, if a teacher knows any."""
        state = state_key(game.leg)
        if state not in self._plans:
            plans = (teacher.plan(game) for teacher in self.teachers)
            self._remember(game.leg, next((plan for plan in plans if plan is not None), None))
        return self._plans[state]

    def label(self, game: Game, plan: Plan) -> Label:
        """Return a plan's first action, or the one that gets it through the game's Contracts."""
        return label_of(game, way_to(plan[0], game, self.sampler.benchmarks))

    def study(self, tasks: list[Stack]) -> list[str]:
        """Let each teacher prepare for a round's tasks, and return their warnings."""
        return [warning for teacher in self.teachers for warning in teacher.study(tasks)]

    def play(self, stack: Stack, seed: int, known: Sequence[Action] = ()) -> LabelledEpisode:
        """Play a stack for as long as a teacher knows how, and label each step.

        If the actions in `known` win from the stack's start, they are the first plan.
        """
        labels: list[Label] = []

        def follow(game: Game) -> Action | None:
            self.sampler.job.watch(game.episode)
            if known and not labels and wins_after(game.leg, known, self.sampler.benchmarks):
                self._remember(game.leg, list(known))
            plan = self.plan(game)
            if not plan:
                return None
            labels.append(self.label(game, plan))
            return labels[-1].sent

        episode = Episode(stack, seed)
        run(episode, self.sampler.benchmarks, follow, max_steps=self.max_steps)
        return LabelledEpisode(episode, labels)

    def wins(self, stack: Stack, count: int, round: int) -> list[int]:
        """Return the ids of their wins in so many episodes. A random Contract makes them differ."""
        db = self.sampler.db
        key = store.stacks.save(db, stack)
        stored = store.episodes.played(db, key, TEACHER_POLICY)
        wins = {episode.seed: episode.id for episode in stored if episode.model == self.hash}
        seeds = [seed_of(self.sampler.seed, key, round, n) for n in range(count)]
        for seed in seeds:
            if seed not in wins:
                played = self.play(stack, seed)
                if played.episode.outcome == "won":
                    wins[seed] = self.save(played, Links(round=round))
        return [wins[seed] for seed in seeds if seed in wins]

    def save(self, win: LabelledEpisode, links: Links) -> int:
        """Store an episode of theirs with its labels, and return its id."""
        db = self.sampler.db
        rollout = Rollout(win.episode, policy=TEACHER_POLICY, model=self.hash)
        with db.transaction():
            number = self.sampler.save(rollout, Purpose.TRAINING, links)
            store.labels.save(db, number, win.labels)
        return number

    def _remember(self, leg: Leg, plan: Plan | None) -> None:
        """Keep a plan, and what is left of it in each state along it."""
        self._plans[state_key(leg)] = plan
        if plan:
            for done in range(1, len(plan) + 1):
                self._plans.setdefault(state_key(leg, plan[:done]), plan[done:])


def wins_after(leg: Leg, plan: Sequence[Action], source: Source) -> bool:
    """Return whether a plan wins after a leg's actions, with none of its own refused."""
    actions = iter([*leg.actions, *plan])

    def is_refused(game: Game) -> bool:
        own_steps = game.episode.steps[len(leg.actions) :]
        return any(step.refused for step in own_steps[-1:])

    def act(game: Game) -> Action | None:
        return None if is_refused(game) else next(actions, None)

    episode = Episode(task_of(leg), 0)
    run(episode, source, act, max_steps=len(leg.actions) + len(plan))
    refused = any(step.refused for step in episode.steps[len(leg.actions) :])
    return sound(episode).outcome == "won" and not refused


def label_of(game: Game, action: Action) -> Label:
    """Return an action as the label of a game's current state."""
    return Label(n=len(game.episode.steps) + 1, sent=action, admissible=game.admissible())


def task_of(leg: Leg) -> Stack:
    """Return a leg's task, with no components."""
    return Stack(benchmark=leg.benchmark, task=leg.task, seed=leg.seed)


def state_key(leg: Leg, further: Sequence[Action] = ()) -> tuple[str, ...]:
    """Name the state after a leg's actions, and after further ones."""
    actions = [action.key for action in [*leg.actions, *further]]
    return leg.benchmark, leg.task, str(leg.seed), *actions
