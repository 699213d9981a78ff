"""Only so many actions go through, so wandering loses."""

PARAMS = {"actions": {"default": 6, "min": 1, "max": 11, "harder": "down"}}
taken = []


def filter_action(action, env_state):
    if len(taken) >= params["actions"]:
        return Blocked("You are out of energy.")
    taken.append(action)
    return action
