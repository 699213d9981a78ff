"""A task's states that have been tried, each named by the Stage that leads to it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field

from envlab.core.cancellation import raise_if_cancelled
from envlab.core.environment import Environment
from envlab.core.errors import fault_of
from envlab.core.records import REPLY, About, Action
from envlab.harness.game import Actor, Episode, Game, in_order, run, tools_before
from envlab.harness.layer import Source
from envlab.harness.stack import Stack
from envlab.rollout.turn import goal_of
from envlab.store.searches import Tried


@dataclass(eq=False)
class Node:
    """A state, with only what the policy would be shown there, and the verifier's verdict."""

    tried: Tried
    parent: "Node | None"
    children: dict[str, "Node"] = field(default_factory=dict)  # by their action's key

    @property
    def action(self) -> Action:
        assert self.tried.action
        return self.tried.action

    @property
    def line(self) -> list["Node"]:
        """The states from the start to this one."""
        return [*self.parent.line, self] if self.parent else [self]

    @property
    def path(self) -> list[Action]:
        return [node.action for node in self.line[1:]]


class HeldSource:
    """Lends one adapter again and again, also after a try has made it raise."""

    def __init__(self, source: Source, held: ExitStack) -> None:
        self.snapshots = source.snapshots
        self._source = source
        self._held = held
        self._envs: dict[str, Environment] = {}

    def about(self, name: str) -> About:
        return self._source.about(name)

    def lease(self, name: str, *, fresh: bool = False) -> AbstractContextManager[Environment]:
        if name not in self._envs:
            self._envs[name] = self._held.enter_context(self._source.lease(name))
        return nullcontext(self._envs[name])


class Graph:
    """It begins from the `stored` states, and lists the others in `new`."""

    def __init__(
        self, task: Stack, source: Source, stored: Sequence[Tried], max_steps: int | None
    ) -> None:
        self.task = task
        self.about = source.about(task.benchmark)
        self.max_steps = max_steps or self.about.max_steps
        [self.tools] = tools_before(Episode(task, 0), source)
        self.nodes: list[Node] = []
        self.new: list[Node] = []
        self.errors: dict[str, str] = {}  # the first that each tool has raised
        self._source = source
        for tried in stored:
            self._add(tried)
        if not self.nodes:
            self.new.append(self._add(self._play([], parent=None)))
        self.root = self.nodes[0]
        self.goal = goal_of(self.root.tried.shown, self.about)

    def after(self, node: Node, action: Action) -> Node:
        """Return the state that an action leads to. It is played if it is new."""
        if action.key not in node.children:
            self.new.append(self._add(self._play([*node.path, action], node.tried.n)))
        return node.children[action.key]

    def reach(self, actions: Sequence[Action], start: Node | None = None) -> Node | None:
        """Return the state after some actions, or None if one is refused or comes too late."""
        node = start or self.root
        for action in actions:
            if node.tried.ended:
                return None
            node = self.after(node, action)
            if node.tried.refused:
                return None
        return node

    def reach_listed(self, actions: Sequence[Action], start: Node) -> Node | None:
        """Like `reach`, but it spends no try on an action that is not listed."""
        node = start
        for action in actions:
            if action not in node.tried.listed:
                return None
            node = self.after(node, action)
        return node

    def follow(self, actions: Sequence[Action]) -> Node:
        """Return the state after the actions of an episode, which may have been refused."""
        node = self.root
        for action in actions:
            node = self.after(node, action)
        return node

    def play(self, actor: Actor, max_steps: int, *, verify: bool = True) -> Episode:
        """Play an episode of the task, whose states the graph does not keep."""
        raise_if_cancelled()
        return run(Episode(self.task, 0), self._source, actor, max_steps=max_steps, verify=verify)

    def is_win(self, node: Node | None) -> bool:
        """Return whether an episode may stop here. One that answers in words must have done so."""
        if node is None or not node.tried.won:
            return False
        return node.tried.ended or REPLY not in self.tools

    def _add(self, tried: Tried) -> Node:
        parent = None if tried.parent is None else self.nodes[tried.parent]
        node = Node(tried, parent)
        if parent:
            parent.children[node.action.key] = node
        self.nodes.append(node)
        return node

    def _play(self, path: list[Action], parent: int | None) -> Tried:
        replay = in_order(path)
        listed: list[Action] = []

        def act(game: Game) -> Action | None:
            if len(game.episode.steps) == len(path):
                listed.extend(game.admissible() or ())
            return replay(game)

        episode = self.play(act, len(path) + 1)
        if episode.error and (not path or len(episode.steps) < len(path)):
            raise fault_of(episode)  # it is not the new action that has failed
        if episode.error:
            self.errors.setdefault(path[-1].name, episode.error)
        last = episode.steps[-1] if path else None
        # Where chance has ended the replay early, the action has not been played.
        is_refused = bool(
            episode.error or len(episode.steps) < len(path) or (last and last.refused)
        )
        return Tried(
            n=len(self.nodes),
            parent=parent,
            action=path[-1] if path else None,
            shown=(last or episode.start).shown.text,
            listed=listed,
            refused=is_refused,
            ended=bool(last and last.ends),
            won=episode.outcome == "won" and not is_refused,
            score=episode.score,
        )


@contextmanager
def opened(
    task: Stack, source: Source, stored: Sequence[Tried], max_steps: int | None
) -> Iterator[Graph]:
    """Yield a task's graph, which holds an adapter meanwhile."""
    with ExitStack() as held:
        yield Graph(task, HeldSource(source, held), stored, max_steps)
