"""Gets a planned action through a stack's Contracts, by reacting only to what they have shown.

A plan is for the bare benchmark. A Contract may block its step, or keep back an answer that later
steps rest on. Each way round is first tried on a scratch copy of the episode.
"""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from envlab.core.records import Action
from envlab.harness.game import Episode, Game, contracts_of, in_order, run
from envlab.harness.layer import Source, Step
from envlab.harness.values import NAME, renamed, values_of, words_of

RETRIES = 6  # of a blocked action, since a block may pass
MOST_WAYS = 8  # round one obstacle


def way_to(wanted: Action, game: Game, source: Source) -> Action:
    """Return what to send now, so that the benchmark comes to run the `wanted` action."""
    steps = game.episode.steps
    if not steps or not contracts_of(game.episode.stack):
        return wanted
    if asking := _asking_again(game, source):
        return asking
    is_blocked = steps[-1].blocked is not None and steps[-1].sent == wanted
    if not (is_blocked or game.withheld(wanted)):
        return wanted
    if not game.withheld(wanted) and _runs(wanted, _tried(game, [wanted] * RETRIES, source)):
        return wanted
    ways = {way.key: way for way in _ways_round(wanted, game)}
    for action in list(ways.values())[:MOST_WAYS]:
        if _runs(wanted, _tried(game, [action, wanted], source)):
            return action
    return wanted


def _asking_again(game: Game, source: Source) -> Action | None:
    """Return a harmless action that shows what was kept back of the benchmark's last answer."""
    steps = game.episode.steps
    ran = [number for number, step in enumerate(steps) if step.ran is not None]
    if not ran:
        return None
    last = steps[ran[-1]]
    missing = words_of(last.made.text) - words_of(*(step.shown.text for step in steps[ran[-1] :]))
    if not missing:
        return None
    offered = game.admissible()
    for action in [last.sent, *_added(game)][:MOST_WAYS]:
        if offered and action not in offered:
            continue
        for step in _tried(game, [action], source):
            is_harmless = step.ran is None or step.made.text == last.made.text
            if is_harmless and missing & words_of(step.shown.text):
                return action
    return None


def _ways_round(wanted: Action, game: Game) -> Iterator[Action]:
    """Yield the action with a name from the last answer, and the actions that are newly offered."""
    names = NAME.findall(game.observation)
    for value in values_of(wanted):
        others = [name for name in names if name != value]
        for name in get_close_matches(value, others, n=2, cutoff=0.3):
            yield renamed(wanted, value, name)
    yield from _added(game)
    said = words_of(game.episode.steps[-1].blocked or "")
    yield from (action for action in game.admissible() or () if str(action).split()[0] in said)


def _added(game: Game) -> list[Action]:
    """Return the actions that a Contract offers, and the benchmark does not."""
    own = game.top.active.admissible() or ()
    return [action for action in game.admissible() or () if action not in own]


def _runs(wanted: Action, steps: Sequence[Step]) -> bool:
    return any(step.ran == wanted for step in steps)


def _tried(game: Game, actions: list[Action], source: Source) -> list[Step]:
    """Return the steps that some actions would be now, until the benchmark runs the last."""
    episode = game.episode
    done = len(episode.steps)
    every = [*episode.sent, *actions]

    def has_run(scratch: Game) -> bool:
        return _runs(actions[-1], scratch.episode.steps[done:])

    scratch = Episode(episode.stack, episode.seed)
    run(scratch, source, in_order(every), max_steps=len(every), observers=[has_run], verify=False)
    return scratch.steps[done:]
