"""A thing is shown after another whose name is much like its own."""

import re

PARAMS = {
    "real": {"default": ""},  # the part of an answer that shows the thing
    "decoy": {"default": ""},  # what is put before it
    "name": {"default": ""},
    "fake": {"default": ""},  # the decoy's name, in actions
    "verb": {"default": "", "verb": True},  # of the answer
}


def modify_transition(action, response, env_state):
    if re.split(r"[ (]", command(action))[0] == params["verb"]:
        both = f"{params['decoy']}, {params['real']}"
        text = response.observation.text.replace(params["real"], both, 1)
        response.observation = Observation(text, response.observation.data)
    return response


def filter_admissible(commands, env_state):
    named = [text for text in commands if params["name"] in text]
    return [text.replace(params["name"], params["fake"]) for text in named] + commands
