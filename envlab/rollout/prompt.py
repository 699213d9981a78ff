"""A turn as a prompt that fits: a plain transcript, or a chat."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from envlab.core.errors import InputError
from envlab.core.records import Action, Tool
from envlab.llm.model import Message, Prompt
from envlab.rollout.templates import clip, render
from envlab.rollout.turn import Turn

BLOCK = 4  # steps are dropped in blocks, so that the prompt's start stays cached between drops
LEAST_ROOM = 24  # tokens for the task and one step
PREAMBLE = 0.6  # of the room, at most, with its examples
TURN_TOKENS = 12  # allowed for the marks around one step


def action_text(action: Action, as_json: bool) -> str:
    """Return an action as the model writes it."""
    return json.dumps(vars(action), ensure_ascii=False) if as_json else str(action)


def build(
    turn: Turn, examples: tuple[str, ...], *, chat: bool, room: int, count: Callable[[str], int]
) -> Prompt:
    """Return a prompt with the preamble, the task, and as many of the last steps as fit."""
    free = not turn.admissible
    tools = tuple(turn.tools) if free else ()
    notes = tuple(skill.text for skill in turn.skills if skill.form == "note")
    # The best example stands last, nearest to the task, and is the last to be dropped.
    examples += tuple(skill.text for skill in reversed(turn.skills) if skill.form == "example")
    opening = preamble(turn.instructions, tools, notes, examples, chat)
    while examples and count(opening) > room * PREAMBLE:
        examples = examples[1:]
        opening = preamble(turn.instructions, tools, notes, examples, chat)
    menu = ""
    if chat and turn.admissible:
        menu = "\nActions: " + clip("; ".join(map(str, turn.admissible)), room // 5, count)
    room -= count(opening) + count(menu) + 3 * TURN_TOKENS
    if room < LEAST_ROOM:
        raise InputError("The instructions and tools fill the context. Raise policy.context.")
    first = clip(turn.first, room // 2, count)
    steps = [
        (clip(action_text(action, free), room // 8, count), clip(seen, room // 3, count))
        for action, seen in turn.history
    ]
    costs = [count(action) + count(seen) + TURN_TOKENS for action, seen in steps]
    if turn.handover and count(first) + sum(costs) > room:  # the earlier task goes first
        first = clip(turn.history[turn.handover - 1][1], room // 2, count)
        steps, costs = steps[turn.handover :], costs[turn.handover :]
    dropped = 0
    while dropped < len(steps) - 1 and count(first) + sum(costs[dropped:]) > room:
        dropped = min(dropped + BLOCK, len(steps) - 1)
    if dropped:
        first += f"\n[{dropped} earlier steps are left out]"
    if not chat:
        return f"{opening}\n\n{transcript(first, steps[dropped:])}\n>"
    messages = [_message("system", opening), _message("user", first)]
    for action, seen in steps[dropped:]:
        messages += [_message("assistant", action), _message("user", seen)]
    messages[-1]["content"] += menu
    return messages


def compact(turn: Turn) -> Turn:
    """Return a turn without what precedes its goal, and without a history that adds nothing."""
    if turn.markov:
        return replace(turn, first=turn.observation, history=[], handover=0)
    return replace(turn, first=turn.first[turn.first.rindex(turn.goal) :])


def transcript(first: str, steps: list[tuple[str, str]]) -> str:
    """Return the first observation and each step, with `> ` before an action."""
    return first + "".join(f"\n> {action}\n{seen}" for action, seen in steps)


@lru_cache(64)
def preamble(
    text: str,
    tools: tuple[Tool, ...],
    notes: tuple[str, ...],
    examples: tuple[str, ...],
    chat: bool,
) -> str:
    """Return what stands before the task: instructions, tools, notes and examples."""
    parts = {"tools": tools, "notes": notes, "examples": examples}
    return render("envlab.rollout", "preamble", instructions=text, chat=chat, **parts)


def _message(role: str, content: str) -> Message:
    return {"role": role, "content": content}
