"""In the game `fetch`, the agent sometimes opens another container than it meant to."""

import random

PARAMS = {"rate": {"default": 0.5, "min": 0.4, "max": 0.7, "harder": "up"}}
CONTAINERS = ("bag", "box", "chest", "drawer")


def filter_action(action, env_state):
    verb, _, name = action.kwargs["text"].partition(" ")
    if verb != "open" or random.random() >= params["rate"]:
        return action
    others = [other for other in CONTAINERS if other not in (name, env_state.opened)]
    return Action("do", {"text": f"open {random.choice(others)}"})
