"""Some words of each answer are hidden."""

import random
import re

PARAMS = {"rate": {"default": 0.3, "min": 0.1, "max": 0.85, "harder": "up"}}


def modify_transition(action, response, env_state):
    parts = re.findall(r"\w+|\W+", response.observation.text)
    kept = ["???" if p[0].isalnum() and random.random() < params["rate"] else p for p in parts]
    response.observation = Observation("".join(kept))
    return response
