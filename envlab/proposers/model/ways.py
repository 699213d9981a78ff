"""How the designer model writes a component. A recipe lists these as `designer.ways`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envlab.core.records import Action
from envlab.harness.game import Episode, begin
from envlab.harness.library import library
from envlab.harness.outline import Param, outline
from envlab.harness.stack import Chain, Contract, Stack, Stage
from envlab.llm.messages import record
from envlab.rigger.chance import is_random
from envlab.rigger.designers.conversation import Conversation, prompt
from envlab.rigger.designers.request import DesignRequest
from envlab.rigger.designers.variants import open_prefixes, strengths, untried
from envlab.rigger.probes import Prober, changes_of, verb
from envlab.rollout.policy import action_schema
from envlab.rollout.templates import clip

Variants = tuple[list[Stack], int]  # easiest first, and the index of the one to try first
DONE = "done"
MAX_EXPLORED = 6
PREVIEWS = 3  # seeds, since a Contract may act at random
CODE_TOKENS = 300


def prefix(request: DesignRequest, chat: Conversation) -> Variants:
    variants = open_prefixes(request)[0]
    longest = variants[0].components[-1]
    assert isinstance(longest, Stage)
    actions = [clip(str(action), 24, chat.model.count) for action in longest.actions]
    choices = tuple(str(n) for n in range(1, len(variants) + 1))
    left = int(chat.ask(prompt("prefix", actions=actions), choices=choices))
    fresh = untried(request, variants, left - 1) is not None
    return variants, left - 1 if fresh else 0


def explore(request: DesignRequest, chat: Conversation) -> Variants:
    """Let the designer play a scratch copy, and make its actions a Stage."""
    base, harder = request.too_easy or request.base, request.too_easy is not None
    actions: list[Action] = []
    with begin(Episode(base, 0), request.source) as game:
        seen = game.episode.start.shown.text
        for _ in range(MAX_EXPLORED):
            seen = clip(seen, chat.room // 8, chat.model.count)
            question = prompt("explore", seen=seen, first=not actions, harder=harder, done=DONE)
            done = [DONE] if actions else []
            if options := {str(action): action for action in game.admissible() or ()}:
                action = options.get(chat.ask(question, choices=(*options, *done)))
            else:
                tools = [t for t in game.tools if t.name not in request.ending_tools] or game.tools
                calls = action_schema(tools)["anyOf"] + [{"const": word} for word in done]
                call = json.loads(chat.ask(question, 128, schema={"anyOf": calls}))
                action = None if call == DONE else Action(**call)
            if action is None:
                break
            step = game.step(action)
            if step.ends:
                actions = actions or [action]  # for the checks to name
                break
            seen = step.shown.text
            if step.blocked is None and not step.refused:
                actions.append(action)
    lengths = range(min(1, len(actions)), len(actions) + 1)
    variants = [base.wrap(Stage(actions=tuple(actions[:n]), origin="designer")) for n in lengths]
    return (variants, len(variants) - 1) if harder else (variants[::-1], 0)


def from_library(request: DesignRequest, chat: Conversation) -> Variants:
    base, win = request.too_easy or request.base, request.easy_win
    contracts = {name: c for name, c in library().items() if name not in request.used} or library()
    seen = sorted({verb(action) for action in request.seen_actions})[:30]
    needed = sorted({verb(action) for action in win.sent}) if win else seen
    if win:
        affecting = {
            name: c for name, c in contracts.items() if _affects(request, c, win, needed + seen)
        }
        contracts = affecting or contracts
    if chat.settings.avoid_chance and not request.used:  # a policy cannot learn to be lucky
        contracts = {name: c for name, c in contracts.items() if not is_random(c)} or contracts
    outlines = {name: outline(contract, name) for name, contract in contracts.items()}
    name = chat.ask(prompt("library", outlines=outlines), choices=tuple(contracts))
    params, values = outlines[name].params, {}
    if params:
        # The first verb says which actions the Contract is about, so it must be one of the win's.
        lists = iter([needed, *[seen] * len(params)])
        verbs = {key: next(lists) for key, param in params.items() if param.verb}
        schema = record(**{key: _schema(p, verbs.get(key)) for key, p in params.items()})
        values = json.loads(chat.ask(prompt("params", params=params, verbs=verbs), schema=schema))
    variants, own = strengths(base, contracts[name].model_copy(update={"params": values}))
    return variants, own if request.too_easy else 0


def _affects(request: DesignRequest, contract: Contract, win: Episode, verbs: list[str]) -> bool:
    """Return whether at full strength it changes the win before its end."""
    params = outline(contract, contract.name).params
    named = dict(zip([k for k, p in params.items() if p.verb], dict.fromkeys(verbs), strict=False))
    variants, _ = strengths(win.stack, contract.model_copy(update={"params": named}))
    prober, layer = Prober(variants[-1], request.source, None), f"{len(variants[-1].components)} "
    return any(
        change.layer.startswith(layer) and (n < len(win.steps) or change.hook == "filter_action")
        for seed in range(PREVIEWS)
        for n, change in changes_of(prober.replay(win.sent, seed))
    )


def python(request: DesignRequest, chat: Conversation) -> Variants:
    """Let the designer write a Contract, and repair it from the checker's messages."""
    base, chat = request.too_easy or request.base, chat.fresh("python")
    episode = next(episode for episode in request.episodes.values() if episode.steps)
    with begin(Episode(base, 0), request.source) as game:
        fields = list(game.top.active.state())
    by_verb = {verb(action): str(action) for action in request.seen_actions}
    actions = [clip(action, 24, chat.model.count) for action in by_verb.values()][:6]
    seen = clip(episode.steps[0].shown.text, 60, chat.model.count)
    question = prompt("python", request=request, fields=fields, actions=actions, observation=seen)
    for _ in range(1 + chat.settings.repairs):
        reply = chat.ask(question, CODE_TOKENS, opening="```python\n", stop="```")
        chat.messages[-1]["content"] += "```"
        source = re.sub(r"\A```python\n", "", reply).rstrip() + "\n"
        stack = base.wrap(Contract(name="free", source=source))
        if not (problems := request.check(stack).problems):
            break
        question = prompt("repair", problems=problems)
    return [stack], 0


def chain(request: DesignRequest, chat: Conversation) -> Variants:
    partners = {f"{stack.benchmark} {stack.task}": stack for stack in request.partners}
    chosen = chat.ask(prompt("choose", what="task", names=partners), choices=tuple(partners))
    return [(request.too_easy or request.base).wrap(Chain(next=partners[chosen]))], 0


def reuse(request: DesignRequest, chat: Conversation) -> Variants:
    approved = {str(contract): contract for contract in request.reusable[-6:]}
    chosen = chat.ask(prompt("choose", what="rule", names=approved), choices=tuple(approved))
    return strengths(request.too_easy or request.base, approved[chosen])


def _schema(param: Param, verbs: list[str] | None) -> dict[str, Any]:
    if param.min is None or param.max is None:
        return {"enum": verbs} if verbs else {"type": "string", "maxLength": 60}
    if isinstance(param.default, int):
        return {"type": "integer", "minimum": param.min, "maximum": param.max}
    steps = (param.min + (param.max - param.min) * n / 10 for n in range(11))
    return {"enum": sorted({min(param.max, max(param.min, round(v, 2))) for v in steps})}


@dataclass(frozen=True)
class Strategy:
    offer: str  # as the designer reads it
    write: Callable[[DesignRequest, Conversation], Variants]
    suits: Callable[[DesignRequest], object]


STRATEGIES = {
    "prefix": Strategy(
        "start the agent part of the way through a win",
        prefix,
        lambda request: request.too_hard and open_prefixes(request),
    ),
    "explore": Strategy("play the first actions yourself", explore, lambda request: True),
    "library": Strategy("add a ready rule", from_library, lambda request: request.too_easy),
    "python": Strategy("write a new rule in Python", python, lambda request: request.too_easy),
    "chain": Strategy(
        "add a second task", chain, lambda request: request.too_easy and request.partners
    ),
    "reuse": Strategy(
        "add a rule approved before", reuse, lambda request: request.too_easy and request.reusable
    ),
}
