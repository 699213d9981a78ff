"""Each place that would show a thing is shut, until an action opens it."""

PARAMS = {
    "word": {"default": ""},  # the thing
    "approach": {"default": ""},  # an action, without the place's name at its end
    "opener": {"default": ""},  # likewise
    "answer": {"default": "The {} is closed."},
}
opened = []
shut = {}  # what the place at hand holds, by its name


def filter_action(action, env_state):
    text = command(action)
    for place in list(shut):
        if text == params["opener"] + place:
            opened.append(place)
            return Blocked(shut.pop(place), as_refusal=True)
        if place in text:
            return Blocked(params["answer"].replace("{}", place), as_refusal=True)
    return action


def modify_transition(action, response, env_state):
    text = command(action)
    if not text.startswith(params["approach"]) or response.info["refused"]:
        return response
    shut.clear()
    place = text.removeprefix(params["approach"])
    if place not in opened and params["word"] in response.observation.text:
        shut[place] = response.observation.text
        response.observation = Observation(params["answer"].replace("{}", place))
    return response


def filter_admissible(commands, env_state):
    offered = [text for text in commands if not any(place in text for place in shut)]
    return offered + [params["opener"] + place for place in shut]
