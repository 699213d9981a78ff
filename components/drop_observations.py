"""Sometimes an action runs but its answer is lost."""

import random

PARAMS = {"rate": {"default": 0.3, "min": 0.15, "max": 0.9, "harder": "up"}}


def modify_transition(action, response, env_state):
    if random.random() < params["rate"]:
        response.observation = Observation("No answer.")
    return response
