"""An episode that a person plays, a line at a time."""

from contextlib import ExitStack

from envlab.harness.game import Episode, Outcome, begin, blamed
from envlab.harness.layer import Source
from envlab.harness.parsing import parse
from envlab.harness.stack import Stack
from envlab.store import Record


class GameView(Record):
    shown: str
    instructions: str
    left: int  # steps
    tools: list[str]
    admissible: list[str]
    outcome: Outcome | None  # None while it is played
    error: str | None


class ManualGame:
    def __init__(self, stack: Stack, source: Source, max_steps: int | None, seed: int = 0) -> None:
        self.episode = Episode(stack, seed)
        self.over = False
        self.instructions = source.about(stack.benchmark).instructions
        self._held = ExitStack()
        self._game = self._held.enter_context(begin(self.episode, source, max_steps))

    def act(self, text: str | None) -> None:
        """Play one action. None ends the episode where it stands."""
        self.over = True
        with blamed(self.episode), self._held.pop_all() as held:
            if text is not None:
                self._game.step(parse(text, self._game.tools))
            if text is None or self._game.over:
                self._game.finish()
            else:
                self.over = False
                self._held = held.pop_all()

    def view(self) -> GameView:
        """Return what the player sees now."""
        episode = self.episode
        game = self._game
        return GameView(
            shown=(episode.steps[-1] if episode.steps else episode.start).shown.text,
            instructions=self.instructions,
            left=game.max_steps - len(episode.steps),
            tools=[str(tool) for tool in game.tools],
            admissible=[] if self.over else [str(action) for action in game.admissible() or ()],
            outcome=episode.outcome if self.over else None,
            error=episode.error,
        )
