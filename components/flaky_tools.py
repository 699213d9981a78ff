"""An action sometimes fails with a passing error, and works when tried again."""

import random

PARAMS = {"rate": {"default": 0.3, "min": 0.1, "max": 0.85, "harder": "up"}}


def filter_action(action, env_state):
    if random.random() < params["rate"]:
        return Blocked("Temporary failure.")
    return action
