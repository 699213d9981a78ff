"""A worked example, cut from a winning episode."""

from envlab.harness.game import Episode, play
from envlab.harness.layer import Source
from envlab.rollout.examples import told
from envlab.rollout.templates import clip
from envlab.rollout.turn import goal_of
from envlab.store.skills import Skill

PRUNED = 40  # steps; a longer win is left whole
TEXT, PART = 8000, 2000  # characters, of an example and of its task


def example(win: Episode, source: Source) -> Skill:
    goal = clip(goal_of(win.start.shown.text, source.about(win.stack.benchmark)), PART, len)
    text = clip(told(_pruned(win, source), source), TEXT, len)
    return Skill("example", clip(" ".join(goal.split()), 80, len), goal, text)


def _pruned(win: Episode, source: Source) -> Episode:
    """Without the steps, and the pairs of steps, that it wins without. The verifier decides."""
    simulated = all(source.about(part.benchmark).deterministic for part in win.stack.walk())
    if not simulated or len(win.steps) > PRUNED:
        return win
    for start in reversed(range(len(win.steps) - 1)):
        for end in (start + 2, start + 1):
            actions = win.sent[:start] + win.sent[end:]
            shorter = play(win.stack, actions, source, seed=win.seed, max_steps=len(win.steps))
            if shorter.outcome == "won" and len(shorter.steps) < len(win.steps):
                win = shorter
    return win
