"""An action is answered as a success the first time, and does nothing."""

PARAMS = {"action": {"default": ""}, "answer": {"default": "Done."}}
failed = []


def filter_action(action, env_state):
    if command(action) != params["action"] or failed:
        return action
    failed.append(action)
    return Blocked(params["answer"], as_refusal=True)
