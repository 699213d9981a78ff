"""Shortest wins in Gymnasium's toy-text environments, from their transition tables."""

from collections import deque
from typing import Any

from envlab.core.records import Action


def shortest_win(table: Any, start: int, names: tuple[str, ...]) -> list[Action] | None:
    """Return the shortest actions that end with a positive reward, if there are any."""
    paths: dict[int, list[str]] = {start: []}
    queue = deque([start])
    while queue:
        state = queue.popleft()
        for choice, name in enumerate(names):
            _, following, reward, ended = table[state][choice][0]
            if ended and reward > 0:
                return [Action("do", {"text": text}) for text in [*paths[state], name]]
            if not ended and following not in paths:
                paths[following] = [*paths[state], name]
                queue.append(following)
    return None
