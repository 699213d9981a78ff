"""An action that was already taken a few times is refused."""

PARAMS = {"allowed": {"default": 2, "min": 1, "max": 4, "harder": "down"}}
taken = []


def filter_action(action, env_state):
    if taken.count(command(action)) >= params["allowed"]:
        return Blocked("You have done that already.")
    taken.append(command(action))
    return action
