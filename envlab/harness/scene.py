"""A task's map with what happened on it, for adapters that can draw one."""

from collections.abc import Sequence
from dataclasses import dataclass

from envlab.core.records import Action, Picture
from envlab.harness.game import Episode
from envlab.harness.layer import Bare, Leg, Source
from envlab.harness.stack import Stack

Place = tuple[int, int]  # a row and a column of the picture


@dataclass(frozen=True)
class Scene:
    picture: Picture
    staged: list[Place]  # the Stages' path, without its end
    walked: list[Place]  # the agent's, from its start to where it is
    losses: list[Place]  # where each lost episode ended


def of_stack(stack: Stack, losses: Sequence[Leg], source: Source) -> Scene | None:
    """Return where a stack starts the agent, and where lost episodes of its task ended."""
    staged = stack.staged_actions()
    if not (path := _pictures(stack, staged, source)):
        return None
    ends = [_pictures(stack, loss.actions, source)[-1:] for loss in losses]
    lost = [place for end in ends for place in _places(end)]
    return Scene(path[-1], _places(path[:-1]), _places(path[-1:]), lost)


def of_episode(episode: Episode, step: int, source: Source) -> Scene | None:
    """Return an episode's path through its first task, up to a step."""
    own = episode.steps[: min(episode.handovers, default=None)]
    actions = episode.legs[0].actions if episode.legs else []
    staged = max(0, len(actions) - sum(record.ran is not None for record in own))
    played = sum(record.ran is not None for record in own[:step])
    if not (path := _pictures(episode.stack, actions[: staged + played], source)):
        return None
    return Scene(path[-1], _places(path[:staged]), _places(path[staged:] or path[-1:]), [])


def _pictures(stack: Stack, actions: Sequence[Action], source: Source) -> list[Picture]:
    """Return the picture at the start and after each action, until the episode ends."""
    with source.lease(stack.benchmark) as env:
        bare = Bare(env, stack)
        bare.reset()
        pictures = [env.picture()]
        for action in actions if pictures[0] else ():
            ended = bare.step(action).ends
            pictures.append(env.picture())
            if ended:
                break
    return [picture for picture in pictures if picture]


def _places(pictures: Sequence[Picture]) -> list[Place]:
    return [(picture.row, picture.column) for picture in pictures]
