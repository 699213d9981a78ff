"""Sometimes the previous action runs again in place of the new one."""

import random

PARAMS = {"rate": {"default": 0.25, "min": 0.1, "max": 0.85, "harder": "up"}}
ran = []


def filter_action(action, env_state):
    if ran and random.random() < params["rate"]:
        return ran[-1]
    ran.append(action)
    return action
