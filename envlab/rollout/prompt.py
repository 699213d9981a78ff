"""A turn as a prompt that fits: a plain transcript, a chat, or a chat of tool calls."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Literal

from envlab.core.errors import InputError
from envlab.core.records import REPLY, Action, Tool
from envlab.llm.messages import Message, as_json, declaration, declared, message, retold
from envlab.llm.model import Prompt
from envlab.rollout import history
from envlab.rollout.history import Count, PromptStep
from envlab.rollout.templates import clip, render
from envlab.rollout.turn import Earlier, Turn

Form = Literal["transcript", "chat", "tools"]
LEAST_ROOM = 24  # tokens for the task and one step
PREAMBLE = 0.6  # of the room, at most, with its examples
# A model that thinks takes a bare list for steps to follow.
MENUS = {"chat": "Actions", "tools": "Choose one of these actions"}
MARKS = {"transcript": 12, "chat": 12, "tools": 28}  # tokens allowed around one step


@dataclass(frozen=True)
class Built:
    prompt: Prompt
    trimmed: int  # tokens of the episode that had no room


def action_text(action: Action, in_json: bool) -> str:
    """Return an action as the model writes it."""
    return as_json(action) if in_json else str(action)


def build(turn: Turn, examples: tuple[str, ...], form: Form, room: int, count: Count) -> Built:
    """Return a prompt with the preamble, the task, and as much of the steps as fits."""
    opening = _opening(turn, examples, form, room, count)
    marks = MARKS[form]
    offered = [*(earlier.admissible for earlier in turn.earlier), turn.admissible]
    listed = [_menu(actions, form, room // 5, count) for actions in offered]
    room -= count(opening) + 3 * marks
    if form == "tools":
        room -= count(json.dumps(list(map(declaration, declared(turn.tools)))))
    steady = room - count(listed[0])  # by the first menu, so a step is cut alike in every turn
    room -= count(listed[-1])
    if room < LEAST_ROOM:
        raise InputError("The instructions and tools fill the context. Raise policy.context.")

    whole = _steps(turn, form, listed[:-1])
    first = clip(turn.first, steady // 2, count)
    steps = [_clipped(step, steady, count) for step in whole]
    if turn.handover and count(first) + _tokens(steps, count, marks) > room:
        first = clip(whole[turn.handover - 1].seen, steady // 2, count)  # the old task goes first
        steps = steps[turn.handover :]
    kept = history.shorten(steps, steady - count(first), count, marks)
    trimmed = 0
    if first != turn.first or kept != whole:
        before = count(turn.first) + _tokens(whole, count, 0)
        trimmed = before - count(first) - _tokens(kept, count, 0)
    if dropped := len(steps) - len(kept):
        first += f"\n[{dropped} earlier steps are left out]"
    if form == "transcript":
        text = transcript(first, [(step.written, step.seen) for step in kept])
        return Built(f"{opening}\n\n{text}\n>", max(0, trimmed))
    chat = _chat(opening, first, kept, listed[-1], form, words=REPLY in turn.tools)
    return Built(chat, max(0, trimmed))


def compact(turn: Turn) -> Turn:
    """Return a turn without what precedes its goal, and without a history that adds nothing."""
    if turn.markov:
        return replace(turn, first=turn.observation, history=[], earlier=(), handover=0)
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
    form: Form,
) -> str:
    """Return what stands before the task: instructions, tools, notes and examples."""
    return render(
        "envlab.rollout",
        "preamble",
        instructions=text,
        form=form,
        tools=() if form == "tools" else tools,  # its template declares them
        words=REPLY in tools,
        notes=notes,
        examples=examples,
    )


def _opening(turn: Turn, examples: tuple[str, ...], form: Form, room: int, count: Count) -> str:
    tools = () if turn.admissible and form != "tools" else tuple(turn.tools)
    notes = tuple(skill.text for skill in turn.skills if skill.form == "note")
    # The best example stands last, nearest to the task, and is the last to be dropped.
    examples += tuple(skill.text for skill in reversed(turn.skills) if skill.form == "example")
    opening = preamble(turn.instructions, tools, notes, examples, form)
    while examples and count(opening) > room * PREAMBLE:
        examples = examples[1:]
        opening = preamble(turn.instructions, tools, notes, examples, form)
    return opening


def _menu(admissible: list[Action] | None, form: Form, room: int, count: Count) -> str:
    if not admissible or form not in MENUS:
        return ""
    return f"\n{MENUS[form]}: " + clip("; ".join(map(str, admissible)), room, count)


def _steps(turn: Turn, form: Form, menus: list[str]) -> list[PromptStep]:
    in_json = form == "tools" or not turn.admissible
    asides = turn.earlier if form == "tools" else ()
    steps = []
    for (action, seen), menu, earlier in zip_longest(turn.history, menus, asides):
        aside = earlier or Earlier()
        written = action_text(action, in_json)
        steps.append(PromptStep(action, written, seen, menu or "", aside.thought, aside.said))
    return steps


def _clipped(step: PromptStep, room: int, count: Count) -> PromptStep:
    action = step.action
    written = clip(step.written, room // 8, count)
    if written != step.written:
        share = room // 8 // max(1, len(action.kwargs))
        short = {k: clip(v, share, count) for k, v in action.kwargs.items() if isinstance(v, str)}
        action = Action(action.name, action.kwargs | short)
    return replace(step, action=action, written=written, seen=clip(step.seen, room // 3, count))


def _tokens(steps: list[PromptStep], count: Count, marks: int) -> int:
    return sum(history.cost(step, count, marks) for step in steps)


def _chat(
    opening: str, first: str, steps: list[PromptStep], menu: str, form: Form, words: bool
) -> list[Message]:
    messages = [message("system", opening), message("user", first)]
    for number, step in enumerate(steps):
        messages[-1]["content"] += step.menu
        if form == "tools":
            call, result = retold(number, step.action, step.seen, step.thought, words=words)
            call["content"] += step.said
            messages += [call, result]
        else:
            messages += [message("assistant", step.written), message("user", step.seen)]
    messages[-1]["content"] += menu
    return messages
