"""The request has other words around it, and may have its sentences in another order."""

import re

PARAMS = {
    "marker": {"default": ""},  # the words before the request. Without them, it is the first text
    "frame": {"default": "Hello. {} Thanks."},
    "reversed": {"default": 0, "min": 0, "max": 1},
}
requests = []


def filter_observation(observation, env_state):
    text = observation.text
    if not requests:
        stated = text.partition(params["marker"])[2].partition("\n")[0] if params["marker"] else ""
        requests.append(stated.strip() or text)
    request = requests[0]
    sentences = re.split(r"(?<=[.!?]) ", request)
    if params["reversed"]:
        sentences.reverse()
    framed = params["frame"].replace("{}", " ".join(sentences))
    return Observation(text.replace(request, framed, 1), observation.data)
