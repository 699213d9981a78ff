"""A worked example, cut from a winning episode."""

from envlab.harness.game import Episode, deterministic, play
from envlab.harness.layer import Source
from envlab.harness.stack import Chain, Stage
from envlab.rollout.examples import as_transcript
from envlab.rollout.templates import clip
from envlab.rollout.turn import goal_of
from envlab.store.skills import Skill

PRUNED = 40  # steps; a longer win is left whole
TEXT = 8000  # characters of an example
PART = 2000  # and of its task


def from_win(win: Episode, source: Source) -> Skill:
    """Return a win as an example skill: from the start of its task, and without detours."""
    win = _whole(win, source)
    goal = clip(goal_of(win.start.shown.text, source.about(win.stack.benchmark)), PART, len)
    text = clip(as_transcript(_pruned(win, source), source), TEXT, len)
    return Skill("example", clip(" ".join(goal.split()), 80, len), goal, text)


def _whole(win: Episode, source: Source) -> Episode:
    """Return the win with its Stages' actions as steps of its own, if it can be played so."""
    staged = win.stack.staged_actions()
    if not staged:
        return win
    bare = win.stack.bare()
    others = [part for part in win.stack.components if not isinstance(part, Stage)]
    chains = [part for part in others if isinstance(part, Chain)]
    as_sent = bare.wrap(*others), staged + win.sent
    as_run = bare.wrap(*chains), [action for leg in win.legs for action in leg.actions]
    for stack, actions in (as_sent, as_run):
        whole = play(stack, actions, source, seed=win.seed, max_steps=len(actions))
        if whole.outcome == "won":
            return whole
    return win


def _pruned(win: Episode, source: Source) -> Episode:
    """Drop each step, and each pair of steps, without which the verifier still gives a win."""
    if not deterministic(win.stack, source) or len(win.steps) > PRUNED:
        return win
    for start in reversed(range(len(win.steps) - 1)):
        for end in (start + 2, start + 1):
            actions = win.sent[:start] + win.sent[end:]
            shorter = play(win.stack, actions, source, seed=win.seed, max_steps=len(win.steps))
            if shorter.outcome == "won" and len(shorter.steps) < len(win.steps):
                win = shorter
    return win
