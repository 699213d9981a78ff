"""One kind of action is unavailable the first few times that it is tried."""

import re

PARAMS = {
    "word": {"default": "", "verb": True},  # blocks the actions that contain it
    "times": {"default": 2, "min": 1, "max": 11, "harder": "up"},
}
blocked = []


def filter_action(action, env_state):
    matches = re.search(r"(?<!\w)" + re.escape(params["word"]) + r"(?!\w)", command(action))
    if matches and len(blocked) < params["times"]:
        blocked.append(action)
        return Blocked("That is not possible right now.")
    return action
