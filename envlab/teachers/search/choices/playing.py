"""Plays an outline on from any state of a task, and lets the verifier say whether that wins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envlab.core.records import Action
from envlab.harness.game import Game, in_order
from envlab.teachers.search.choices.habits import Habits
from envlab.teachers.search.choices.names import Goal
from envlab.teachers.search.choices.orderly import Orderly
from envlab.teachers.search.choices.outline import Outline
from envlab.teachers.search.graph import Graph

MOST_UNDOINGS = 4  # actions that are tried, to undo one step
LONGEST = 3  # times the step limit. An orderly search may take longer than a policy is given


@dataclass
class Playing:
    graph: Graph
    outline: Outline
    goal: Goal
    habits: Habits

    def way_on(self, done: Sequence[Action]) -> list[Action] | None:
        """Return the outline's win after some actions. It may undo one, or repeat key steps."""
        player = self._after(done)
        for undoing in self._undoings(player, done):
            rest = self.win([*done, *undoing])
            if rest is not None:
                without = self.graph.play(in_order([*done, *rest]), len(done) + len(rest))
                return rest if without.outcome == "won" else [*undoing, *rest]
        for repeated in range(player.done + 1):
            rest = self.win(done, repeated)
            if rest is not None:
                return rest
        return None

    def win(self, done: Sequence[Action], repeated: int = 0) -> list[Action] | None:
        """Return the outline's actions after those that are `done`, if they win."""
        player = Orderly(self.outline, self.goal, self.habits)

        def act(game: Game) -> Action | None:
            _tell(player, game)
            played = len(game.episode.steps)
            if played < len(done):
                return done[played]
            if played == len(done):
                player.done -= repeated
            elif game.episode.steps[-1].refused:
                return None
            return player.choose()

        episode = self.graph.play(act, len(done) + LONGEST * self.graph.max_steps)
        return episode.sent[len(done) :] if episode.outcome == "won" else None

    def _after(self, done: Sequence[Action]) -> Orderly:
        player = Orderly(self.outline, self.goal, self.habits)
        replay = in_order(done)

        def act(game: Game) -> Action | None:
            _tell(player, game)
            return replay(game)

        self.graph.play(act, len(done) + 1, verify=False)
        return player

    def _undoings(self, player: Orderly, done: Sequence[Action]) -> Iterator[list[Action]]:
        """Yield the actions that bring back the list from before the last stray step."""
        stray = player.strayed()
        if stray is None:
            return
        before, after = player.visits[stray - 1 : stray + 1]
        way_back = [] if after.place == player.visits[-1].place else list(after.place[:1])
        new = [action for action in after.listed if action not in before.listed]
        for action in new[:MOST_UNDOINGS]:
            if self._after([*done, *way_back, action]).visits[-1].listed == before.listed:
                yield [*way_back, action]


def _tell(player: Orderly, game: Game) -> None:
    last = game.episode.steps[-1] if game.episode.steps else None
    if not (last and last.refused):
        player.see(last.sent if last else None, game.observation, game.admissible() or [])
