"""Training data for other trainers, in the conversational forms that TRL loads."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from envlab import store
from envlab.exchange.written import Written, write_lines
from envlab.llm.messages import Message, message, retold
from envlab.llm.reply import Chat
from envlab.rollout.prompt import action_text
from envlab.store import Reader
from envlab.store.chats import StoredChat
from envlab.store.exports import (
    Transcript,
    TranscriptStep,
    contrast_ids,
    paged,
    transcripts,
    win_ids,
)
from envlab.store.meta import Briefing

Example = dict[str, Any]


def chat(read: Reader, path: Path) -> Written:
    """Write each distinct win as a chat. One that was trimmed is several."""
    briefing = read(store.meta.BRIEFING.get)
    wins = paged(read, win_ids, transcripts)
    chats = (stored.chat for win in wins for stored in _chats(win, briefing))
    examples = (_example(chat, messages=chat.messages) for chat in chats)
    return Written("win", write_lines(path, _distinct(examples)))


def preference(read: Reader, path: Path) -> Written:
    """Write each loss against its stack's shortest win, at the step where the two differ."""
    briefing = read(store.meta.BRIEFING.get)
    stacks = groupby(paged(read, contrast_ids, transcripts), lambda episode: episode.stack)
    pairs = (pair for _, episodes in stacks for pair in _pairs(episodes, briefing))
    return Written("pair", write_lines(path, _distinct(pairs)))


def _pairs(episodes: Iterator[Transcript], briefing: Briefing | None) -> Iterator[Example]:
    win = next(episodes)
    for loss in episodes:
        if step := _parting_step(win, loss):
            chosen = _up_to(step, _chats(win, briefing))
            rejected = _up_to(step, _chats(loss, briefing))
            yield _example(
                chosen,
                prompt=chosen.messages[:-1],
                chosen=chosen.messages[-1:],
                rejected=rejected.messages[-1:],
            )


def _parting_step(win: Transcript, loss: Transcript) -> int | None:
    """Return the first step with another action, or None if luck had parted the two before."""
    if win.first != loss.first:
        return None
    for n, (good, bad) in enumerate(zip(win.steps, loss.steps, strict=False), 1):
        if good.sent != bad.sent:
            return n
        if good.shown != bad.shown:
            return None
    return None


def _up_to(step: int, chats: list[StoredChat]) -> Chat:
    """Return the chat that ends with the reply at a step. Each later step added two messages."""
    stored = next(stored for stored in chats if stored.n >= step)
    length = len(stored.chat.messages) - 2 * (stored.n - step)
    return Chat(stored.chat.messages[:length], stored.chat.tools)


def _chats(episode: Transcript, briefing: Briefing | None) -> list[StoredChat]:
    """Return the chats that were played, or else the episode retold as one."""
    if episode.chats:
        return episode.chats
    messages = [{**turn} for turn in _retold(episode, briefing)]
    chat = Chat(messages, briefing.tools if briefing else [])
    return [StoredChat(episode=0, n=len(episode.steps), chat=chat)]


def _retold(episode: Transcript, briefing: Briefing | None) -> list[Message]:
    if briefing and briefing.tools:
        steps = enumerate(episode.steps)
        calls = [
            message
            for n, step in steps
            for message in retold(n, step.sent, step.shown, words=briefing.words)
        ]
        return [message("system", briefing.plain), message("user", episode.first), *calls[:-1]]
    free = any(map(_written_as_json, episode.steps))
    system = briefing and (briefing.with_tools if free else briefing.plain)
    messages = [message("system", system)] if system else []
    seen = [episode.first, *(step.shown for step in episode.steps)]
    for text, step in zip(seen, episode.steps, strict=False):
        messages += [message("user", text), message("assistant", action_text(step.sent, free))]
    return messages


def _written_as_json(step: TranscriptStep) -> bool:
    """Return whether the policy wrote a tool call, and did not choose among listed actions."""
    return '"kwargs"' in step.reply and "kwargs" not in str(step.sent)


def _example(chat: Chat, **fields: Any) -> Example:
    return fields | {"tools": chat.tools} if chat.tools else fields


def _distinct(examples: Iterator[Example]) -> Iterator[Example]:
    seen: set[int] = set()
    for example in examples:
        if (key := hash(json.dumps(example))) not in seen:
            seen.add(key)
            yield example
