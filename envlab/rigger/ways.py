"""The ways in which the designer model writes a component. Each gives a ladder and a first rung."""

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
from envlab.llm.model import record
from envlab.rigger import ladders
from envlab.rigger.case import Case
from envlab.rigger.probes import Prober, changes_of, verb
from envlab.rigger.talk import Talk, prompt
from envlab.rollout.policy import action_schema
from envlab.rollout.templates import clip

Ladder = tuple[list[Stack], int]
DONE = "done"
MAX_EXPLORED = 6
PREVIEWS = 3  # seeds, since a Contract may act at random
CODE_TOKENS = 300


def prefix(case: Case, talk: Talk) -> Ladder:
    ladder = ladders.open_prefixes(case)[0]
    longest = ladder[0].components[-1]
    assert isinstance(longest, Stage)
    actions = [clip(str(action), 24, talk.model.count) for action in longest.actions]
    choices = tuple(str(n) for n in range(1, len(ladder) + 1))
    left = int(talk.ask(prompt("prefix", actions=actions), choices=choices))
    fresh = ladders.open_rung(case, ladder, left - 1) is not None
    return ladder, left - 1 if fresh else 0


def explore(case: Case, talk: Talk) -> Ladder:
    """The designer plays a scratch copy, and its actions become the Stage."""
    base, harder = case.too_easy or case.base, case.too_easy is not None
    actions: list[Action] = []
    with begin(Episode(base, 0), case.source) as game:
        seen = game.episode.start.shown.text
        for _ in range(MAX_EXPLORED):
            seen = clip(seen, talk.room // 8, talk.model.count)
            question = prompt("explore", seen=seen, first=not actions, harder=harder, done=DONE)
            if options := {str(action): action for action in game.admissible() or ()}:
                action = options.get(
                    talk.ask(question, choices=(*options, *[DONE] * bool(actions)))
                )
            else:
                calls = action_schema(game.tools)["anyOf"] + [{"const": DONE}] * bool(actions)
                call = json.loads(talk.ask(question, 128, schema={"anyOf": calls}))
                action = None if call == DONE else Action(**call)
            if action is None:
                break
            step = game.step(action)
            if step.terminated:
                actions = actions or [action]  # for the checks to name
                break
            seen = step.shown.text
            actions += [action] * (step.blocked is None and not step.refused)
    lengths = range(min(1, len(actions)), len(actions) + 1)
    ladder = [base.wrap(Stage(actions=tuple(actions[:n]), origin="designer")) for n in lengths]
    return (ladder, len(ladder) - 1) if harder else (ladder[::-1], 0)


def from_library(case: Case, talk: Talk) -> Ladder:
    base, win = case.too_easy or case.base, case.easy_win
    contracts = {name: c for name, c in library().items() if name not in case.used} or library()
    seen = sorted({verb(action) for action in case.seen_actions})[:30]
    needed = sorted({verb(action) for action in win.sent}) if win else seen
    if win:
        biting = {name: c for name, c in contracts.items() if _bites(case, c, win, needed + seen)}
        contracts = biting or contracts
    outlines = {name: outline(contract.source, name) for name, contract in contracts.items()}
    name = talk.ask(prompt("library", outlines=outlines), choices=tuple(contracts))
    params, values = outlines[name].params, {}
    if params:
        # The first verb says which actions the Contract is about, so it must be one of the win's.
        lists = iter([needed, *[seen] * len(params)])
        verbs = {key: next(lists) for key, param in params.items() if param.verb}
        schema = record(**{key: _schema(p, verbs.get(key)) for key, p in params.items()})
        values = json.loads(talk.ask(prompt("params", params=params, verbs=verbs), schema=schema))
    ladder, own = ladders.strengths(base, contracts[name].model_copy(update={"params": values}))
    return ladder, own if case.too_easy else 0


def _bites(case: Case, contract: Contract, win: Episode, verbs: list[str]) -> bool:
    """Whether at full strength it touches the win before its end. If not, rollouts are wasted."""
    params = outline(contract.source, contract.name).params
    named = dict(zip([k for k, p in params.items() if p.verb], dict.fromkeys(verbs), strict=False))
    ladder, _ = ladders.strengths(win.stack, contract.model_copy(update={"params": named}))
    prober, layer = Prober(ladder[-1], case.source, None), f"{len(ladder[-1].components)} "
    return any(
        change.layer.startswith(layer) and (n < len(win.steps) or change.hook == "filter_action")
        for seed in range(PREVIEWS)
        for n, change in changes_of(prober.replay(win.sent, seed))
    )


def python(case: Case, talk: Talk) -> Ladder:
    """Free Python, repaired from the checker's messages."""
    base, talk = case.too_easy or case.base, talk.fresh("python")
    episode = next(episode for episode in case.episodes.values() if episode.steps)
    with begin(Episode(base, 0), case.source) as game:
        fields = list(game.top.active.state())
    count = talk.model.count
    question = prompt(
        "python",
        case=case,
        fields=fields,
        actions=[clip(a, 24, count) for a in {verb(a): str(a) for a in case.seen_actions}.values()][
            :6
        ],
        observation=clip(episode.steps[0].shown.text, 60, count),
    )
    for _ in range(1 + talk.settings.repairs):
        reply = talk.ask(question, CODE_TOKENS, opening="```python\n", stop="```")
        talk.messages[-1]["content"] += "```"
        source = re.sub(r"\A```python\n", "", reply).rstrip() + "\n"
        stack = base.wrap(Contract(name="free", source=source))
        if not (problems := case.check(stack).problems):
            break
        question = prompt("repair", problems=problems)
    return [stack], 0


def chain(case: Case, talk: Talk) -> Ladder:
    partners = {f"{stack.benchmark} {stack.task}": stack for stack in case.partners}
    chosen = talk.ask(prompt("choose", what="task", names=partners), choices=tuple(partners))
    return [(case.too_easy or case.base).wrap(Chain(next=partners[chosen]))], 0


def reuse(case: Case, talk: Talk) -> Ladder:
    approved = {str(contract): contract for contract in case.reusable[-6:]}
    chosen = talk.ask(prompt("choose", what="rule", names=approved), choices=tuple(approved))
    return ladders.strengths(case.too_easy or case.base, approved[chosen])


def _schema(param: Param, verbs: list[str] | None) -> dict[str, Any]:
    if param.min is None or param.max is None:
        return {"enum": verbs} if verbs else {"type": "string", "maxLength": 60}
    if isinstance(param.default, int):
        return {"type": "integer", "minimum": param.min, "maximum": param.max}
    steps = (param.min + (param.max - param.min) * n / 10 for n in range(11))
    return {"enum": sorted({min(param.max, max(param.min, round(v, 2))) for v in steps})}


@dataclass(frozen=True)
class Way:
    offer: str  # as the designer reads it
    write: Callable[[Case, Talk], Ladder]
    suits: Callable[[Case], object]


WAYS = {
    "prefix": Way(
        "start the agent part of the way through a win",
        prefix,
        lambda case: case.verdict == "too_hard" and ladders.open_prefixes(case),
    ),
    "explore": Way("play the first actions yourself", explore, lambda case: True),
    "library": Way("add a ready rule", from_library, lambda case: case.too_easy),
    "python": Way("write a new rule in Python", python, lambda case: case.too_easy),
    "chain": Way("add a second task", chain, lambda case: case.too_easy and case.partners),
    "reuse": Way("add a rule approved before", reuse, lambda case: case.too_easy and case.reusable),
}
