"""Each answer arrives a few steps late."""

PARAMS = {"steps": {"default": 1, "min": 1, "max": 3, "harder": "up"}}
waiting = []


def modify_transition(action, response, env_state):
    waiting.append(response.observation)
    late = len(waiting) > params["steps"]
    response.observation = waiting.pop(0) if late else Observation("No answer yet.")
    return response
