"""Stacks as a Gymnasium environment, so that any trainer can use them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.error import ResetNeeded

from envlab.core.errors import InputError
from envlab.harness.game import Episode, Game, begin
from envlab.harness.parsing import parse
from envlab.harness.stack import Stack
from envlab.runtime.benchmarks import Benchmarks

TRAIN = "train"
TEST = "test"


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
    source: Benchmarks
    max_steps: int | None
    on_close: Callable[[], None]

    def __post_init__(self) -> None:
        self.metadata = {"render_modes": ["ansi"], "render_fps": 1}
        self.render_mode = "ansi"
        self.observation_space = Unicode()
        self.action_space = Unicode()
        self._held = ExitStack()
        self._game: Game | None = None
        self._shown = ""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        stacks = self._asked_for(options or {})
        super().reset(seed=seed)
        stack = stacks[int(self.np_random.integers(len(stacks)))]
        return self.begin(stack, int(self.np_random.integers(2**31)))

    def begin(self, stack: Stack, seed: int) -> tuple[str, dict[str, Any]]:
        """Begin an episode of any stack, and return what `reset` does."""
        self._held.close()
        self._game = None
        episode = Episode(stack, seed)
        self._game = game = self._held.enter_context(begin(episode, self.source, self.max_steps))
        instructions = self.source.about(stack.benchmark).instructions
        about = {"task": stack.task, "stack": stack.hash, "instructions": instructions}
        self._shown = episode.start.shown.text
        return self._shown, {**about, **_menu(game)}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        game = self._game
        if game is None:
            raise ResetNeeded("Call reset() before step(), and again after an episode ends.")
        with self._held.pop_all() as held:  # a fault must reach the pool, which drops the adapter
            step = game.step(parse(action, game.tools))
            self._shown = step.shown.text
            info: dict[str, Any] = {"blocked": step.blocked is not None, "refused": step.refused}
            if not game.over:
                info |= _menu(game)
                self._held = held.pop_all()
                return step.shown.text, 0.0, False, False, info
            self._game = None
            episode = game.finish()
        info |= {"outcome": episode.outcome, "score": episode.score}
        won = episode.outcome == "won"
        return step.shown.text, float(won), step.terminated, not step.terminated, info

    def render(self) -> Any:
        """Return the last observation."""
        return self._shown

    def close(self) -> None:
        self._held.close()
        self.on_close()

    def _asked_for(self, options: dict[str, Any]) -> list[Stack]:
        unknown = sorted(set(options) - {"task", "stack", "split"})
        if unknown:
            said = f"reset() has no option {unknown[0]!r}."
            raise InputError(f"{said} Its options: task, stack, split.")
        stacks = matching(self.stacks, task=options.get("task"), key=options.get("stack"))
        # Whoever gives or names held-out tasks alone has asked for them.
        all_held_out = all(all(_held_out(stack, self.source)) for stack in stacks)
        split = options.get("split") or (TEST if all_held_out else TRAIN)
        return in_split(stacks, split, self.source)


def matching(stacks: Sequence[Stack], *, task: str | None, key: str | None) -> list[Stack]:
    """Return the stacks that have this task and this hash, or raise `InputError`."""
    found = [stack for stack in stacks if task in (None, stack.task)]
    if key:
        found = [stack for stack in found if stack.hash == key]
    if not found:
        asked = {"task": task, "stack": key}
        named = " and ".join(f"the {name} {value!r}" for name, value in asked.items() if value)
        raise InputError(f"No stack of this environment has {named or 'an empty task'}.")
    return found


def split_of(stack: Stack, benchmarks: Benchmarks) -> str:
    """Return `test` if a stack plays any held-out task, also behind a Chain, and else `train`."""
    return TEST if any(_held_out(stack, benchmarks)) else TRAIN


def in_split(stacks: Sequence[Stack], split: str, benchmarks: Benchmarks) -> list[Stack]:
    """Return those of the stacks that are in a split, or raise `InputError` if none is."""
    found = [stack for stack in stacks if split_of(stack, benchmarks) == split]
    if found:
        return found
    if split == TRAIN:
        raise InputError(
            f'Each stack that fits plays a held-out task. Reset with the split "{TEST}" to get one.'
        )
    if split == TEST:
        raise InputError("No stack that fits plays a held-out task.")
    raise InputError(f"There is no split {split!r}. The splits are {TRAIN} and {TEST}.")


def _held_out(stack: Stack, benchmarks: Benchmarks) -> list[bool]:
    return [benchmarks.task(part.benchmark, part.task).held_out for part in stack.walk()]


def _menu(game: Game) -> dict[str, Any]:
    return {
        "tools": tuple(map(str, game.tools)),
        "admissible": tuple(map(str, game.admissible() or ())),
    }
