"""An answer is stale, cut or paged. The same action then gives what was missing."""

import re

PARAMS = {
    "verb": {"default": "", "verb": True},
    "word": {"default": ""},  # the first answer that has it is withheld
    "form": {"default": "cut"},  # or `stale`, or `paged`
    "note": {"default": "[Cut short. Ask again.]"},
}
answers = []
owed = {}  # the missing text, by its action
has_struck = []


def filter_action(action, env_state):
    missing = owed.get(command(action))
    owed.clear()
    return action if missing is None else Blocked(missing, as_refusal=True)


def modify_transition(action, response, env_state):
    text = response.observation.text
    earlier = answers[-1] if answers else ""
    answers.append(text)
    has_verb = re.split(r"[ (]", command(action))[0] == params["verb"]
    is_over = response.terminated or response.info["refused"]
    if has_struck or is_over or not has_verb or not text or params["word"] not in text:
        return response
    has_struck.append(action)
    cut = text.index(params["word"]) if params["word"] else len(text) // 2
    owed[command(action)] = text[cut:] if params["form"] == "paged" else text
    shown = earlier if params["form"] == "stale" else text[:cut]
    response.observation = Observation(f"{shown} {params['note']}".strip())
    return response


def filter_admissible(commands, env_state):
    return commands + [text for text in owed if text not in commands]
