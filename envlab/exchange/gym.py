"""Stacks as a Gymnasium environment, so that any trainer can use them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.error import ResetNeeded

from envlab.harness.game import Episode, Game, begin
from envlab.harness.layer import Source
from envlab.harness.parsing import parse
from envlab.harness.stack import Stack


class Unicode(gymnasium.Space[str]):
    """Any text. Gymnasium's own `Text` lists its characters, and refuses all others."""

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "".join(map(chr, self.np_random.integers(32, 0x250, self.np_random.integers(1, 20))))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unicode)

    def __repr__(self) -> str:
        return "Unicode()"


@dataclass(eq=False, repr=False)
class StackEnv(gymnasium.Env[str, str]):
    """Each reset draws one of the stacks. The reward is the verifier's: 1 at the end of a win."""

    stacks: Sequence[Stack]
    source: Source
    max_steps: int | None
    on_close: Callable[[], None]

    def __post_init__(self) -> None:
        self.observation_space, self.action_space = Unicode(), Unicode()
        self._held = ExitStack()
        self._game: Game | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        self._held.close()
        stack = self.stacks[int(self.np_random.integers(len(self.stacks)))]
        episode = Episode(stack, int(self.np_random.integers(2**31)))
        self._game = game = self._held.enter_context(begin(episode, self.source, self.max_steps))
        instructions = self.source.about(stack.benchmark).instructions
        about = {"task": stack.task, "stack": stack.hash, "instructions": instructions}
        return episode.start.shown.text, {**about, **_menu(game)}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        game = self._game
        if game is None:
            raise ResetNeeded("Call reset() before step(), and again after an episode ends.")
        with self._held.pop_all() as held:  # a fault must reach the pool, which drops the adapter
            step = game.step(parse(action, game.tools))
            info: dict[str, Any] = {"blocked": step.blocked is not None, "refused": step.refused}
            if not game.over:
                info |= _menu(game)
                self._held = held.pop_all()
                return step.shown.text, 0.0, False, False, info
            self._game, episode = None, game.finish()
        info |= {"outcome": episode.outcome, "score": episode.score}
        won = episode.outcome == "won"
        return step.shown.text, float(won), step.terminated, not step.terminated, info

    def close(self) -> None:
        self._held.close()
        self.on_close()


def _menu(game: Game) -> dict[str, Any]:
    return {
        "tools": tuple(map(str, game.tools)),
        "admissible": tuple(map(str, game.admissible() or ())),
    }
