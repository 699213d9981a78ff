"""A refused action is answered without saying what was wrong."""


def modify_transition(action, response, env_state):
    if response.info["refused"]:
        response.observation = Observation("Error.")
    return response
