"""One kind of action no longer takes a name. The error gives another name, which works."""

import re

PARAMS = {
    "verb": {"default": "", "verb": True},
    "old": {"default": ""},
    "new": {"default": ""},
    "message": {"default": "That has moved."},
}
told = []


def has_verb(text):
    return re.split(r"[ (]", text)[0] == params["verb"]


def renamed(text, before, after):
    return after.join(re.split(r"(?<!\w)" + re.escape(before) + r"(?!\w)", text))


def filter_action(action, env_state):
    text = command(action)
    if not has_verb(text):
        return action
    if renamed(text, params["new"], params["old"]) != text:
        kwargs = {}
        for name, value in action.kwargs.items():
            is_text = isinstance(value, str)
            kwargs[name] = renamed(value, params["new"], params["old"]) if is_text else value
        return Action(action.name, kwargs)
    if renamed(text, params["old"], params["new"]) != text:
        told.append(action)
        return Blocked(params["message"], as_refusal=True)
    return action


def filter_admissible(commands, env_state):
    if not told:
        return commands
    return [renamed(c, params["old"], params["new"]) if has_verb(c) else c for c in commands]
