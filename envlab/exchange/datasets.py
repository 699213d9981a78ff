"""Training data for other trainers, in the conversational forms that TRL loads."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from envlab.core.records import Action
from envlab.exchange.episodes import NO_CONTROL, selected
from envlab.exchange.written import Written, write_lines
from envlab.llm.model import Message
from envlab.rollout.prompt import spell
from envlab.store import Query, Row

PLAYED = f"""NOT held_out AND outcome <> 'error' AND length > 0 AND {NO_CONTROL}
             AND coalesce(policy, '') NOT IN ('imported', 'solution')
             AND NOT EXISTS (FROM candidates c WHERE c.id = episodes.candidate
                             AND (decision = 'rejected' OR verdict = 'audit_failed'))"""


def chat(query: Query, path: Path) -> Written:
    """Each distinct win."""
    wins = _chats(query, f"{PLAYED} AND outcome = 'won'")
    return Written("win", write_lines(path, _distinct({"messages": c["chat"]} for c in wins)))


def preference(query: Query, path: Path) -> Written:
    """Each loss against its stack's shortest win, at the step where the two part."""
    won = f"stack IN (SELECT stack FROM episodes WHERE {PLAYED} AND outcome = 'won')"
    stacks = groupby(_chats(query, f"{PLAYED} AND {won}"), itemgetter("stack"))
    pairs = (pair for _, episodes in stacks for pair in _pairs(list(episodes)))
    return Written("pair", write_lines(path, _distinct(pairs)))


def _pairs(episodes: list[Row]) -> Iterator[Row]:
    win = min((e["chat"] for e in episodes if e["outcome"] == "won"), key=len)
    for loss in (e["chat"] for e in episodes if e["outcome"] != "won"):
        parted = [n for n, (a, b) in enumerate(zip(win, loss, strict=False)) if a != b]
        if parted and win[n := parted[0]]["role"] == "assistant":  # else luck parted them
            yield {"prompt": win[:n], "chosen": [win[n]], "rejected": [loss[n]]}


def _chats(query: Query, where: str) -> Iterator[Row]:
    kept = query("SELECT value FROM meta WHERE key = 'briefing'")
    briefing = kept[0]["value"] if kept else {}
    for episode in selected(query, where, "stack, id"):
        steps = episode["steps"]
        free = any(step["reply"].rstrip().endswith("}") for step in steps)
        system = briefing.get("with_tools" if free else "plain")
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        seen = [episode["start"]["shown"]["text"], *(step["shown"] for step in steps)]
        for text, step in zip(seen, steps, strict=False):
            answer = spell(Action(**step["sent"]), free)
            messages += [
                {"role": "user", "content": text},
                {"role": "assistant", "content": answer},
            ]
        yield {"stack": episode["stack"], "outcome": episode["outcome"], "chat": messages}


def _distinct(rows: Iterator[Row]) -> Iterator[Row]:
    seen: set[int] = set()
    for row in rows:
        if (key := hash(json.dumps(row))) not in seen:
            seen.add(key)
            yield row
