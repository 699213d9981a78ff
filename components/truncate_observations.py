"""Only the start of each answer is shown."""

PARAMS = {"keep": {"default": 0.5, "min": 0.1, "max": 0.85, "harder": "down"}}


def modify_transition(action, response, env_state):
    text = response.observation.text
    response.observation = Observation(text[: int(len(text) * params["keep"])] + "…")
    return response
