"""One kind of action fails the first few times, and then works."""

import re

PARAMS = {
    "verb": {"default": "", "verb": True},
    "times": {"default": 1, "min": 1, "max": 5, "harder": "up"},
    "message": {"default": "[blocked] That is not possible right now."},
}
failed = []


def filter_action(action, env_state):
    if re.split(r"[ (]", command(action))[0] != params["verb"] or len(failed) >= params["times"]:
        return action
    failed.append(action)
    if params["message"].startswith("[blocked] "):
        return Blocked(params["message"].removeprefix("[blocked] "))
    return Blocked(params["message"], as_refusal=True)
