"""One kind of action is refused until another kind has been taken."""

import re

PARAMS = {
    "word": {"default": "", "verb": True},  # the actions that contain this must wait
    "first": {"default": "", "verb": True},  # for an action that contains this
}
taken = []


def contains(action, word):
    return re.search(r"(?<!\w)" + re.escape(word) + r"(?!\w)", command(action))


def filter_action(action, env_state):
    if contains(action, params["word"]) and not taken:
        return Blocked(f"This needs `{params['first']}` first.")
    if contains(action, params["first"]):
        taken.append(action)
    return action
