"""How the designer model writes a component. A recipe lists these as `designer.ways`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from envlab.core.records import Action
from envlab.harness.game import Episode, Game, begin, run, sound
from envlab.harness.library import library
from envlab.harness.outline import Param, outline
from envlab.harness.stack import Chain, Contract, Stage
from envlab.llm.messages import record
from envlab.loop.chance import is_random
from envlab.loop.probes import Prober, changes_of, verb
from envlab.loop.variants import Variants, strengths
from envlab.proposers._prefixes import has_untried, open_prefixes
from envlab.proposers._request import DesignRequest, WaySettings
from envlab.proposers.model.conversation import Conversation, prompt
from envlab.rollout.policy import action_schema

DONE = "done"
MAX_EXPLORED = 6  # actions
MAX_VERBS = 30
SHOWN = 6  # actions or rules, in one question
PREVIEWS = 3  # seeds, since a Contract may act at random
CODE_TOKENS = 300
CODE_OPENING = "```python\n"


class FramedSettings(WaySettings):
    repairs: int = Field(2, ge=0, le=5)
    """How often free Python is rewritten after the checker's messages."""
    avoid_chance: bool = True
    """Whether random Contracts are offered only after another has been tried."""


class Writer:
    """Each public method is one way."""

    def __init__(
        self, request: DesignRequest, chat: Conversation, settings: FramedSettings
    ) -> None:
        self.request = request
        self.task = request.task
        self.chat = chat
        self.settings = settings

    def prefix(self) -> Variants:
        """Let the designer say how many steps of a win are left to the agent."""
        variants = open_prefixes(self.task, self.request.wins)
        longest = variants[0].components[-1]
        assert isinstance(longest, Stage)
        actions = [self.chat.clip(str(action), 24) for action in longest.actions]
        choices = tuple(str(n) for n in range(1, len(variants) + 1))
        first = int(self.chat.ask(prompt("prefix", actions=actions), choices=choices)) - 1
        return Variants(variants, first if has_untried(self.task, variants, first) else 0)

    def explore(self) -> Variants:
        """Let the designer play a scratch copy, and make its actions a Stage."""
        base = self.request.to_wrap
        scratch = sound(run(Episode(base, 0), self.task.benchmarks, self._explore, verify=False))
        actions = _passed(scratch)
        if not actions and scratch.steps and scratch.steps[-1].ends:
            actions = scratch.sent[-1:]  # for the checks to name
        lengths = range(min(1, len(actions)), len(actions) + 1)
        stages = [Stage(actions=tuple(actions[:n]), origin="designer") for n in lengths]
        shortest_first = [base.wrap(stage) for stage in stages]
        if self.request.too_easy:
            return Variants(shortest_first, len(shortest_first) - 1)
        return Variants(shortest_first[::-1], 0)

    def from_library(self) -> Variants:
        """Let the designer choose a ready Contract, and its parameters."""
        request = self.request
        win = request.easy_win
        seen_verbs = sorted({verb(action) for action in request.seen_actions})[:MAX_VERBS]
        needed_verbs = sorted({verb(action) for action in win.sent}) if win else seen_verbs
        contracts = _narrowed(library(), lambda contract: contract.name not in request.used)
        if win:
            verbs = needed_verbs + seen_verbs
            contracts = _narrowed(contracts, lambda contract: self._affects(contract, win, verbs))
        if self.settings.avoid_chance and not request.used:  # a policy cannot learn to be lucky
            contracts = _narrowed(contracts, lambda contract: not is_random(contract))

        outlines = {name: outline(contract, name) for name, contract in contracts.items()}
        name = self.chat.ask(prompt("library", outlines=outlines), choices=tuple(contracts))
        values = self._parameters(outlines[name].params, needed_verbs, seen_verbs)
        chosen = contracts[name].model_copy(update={"params": values})
        variants, own = strengths(request.to_wrap, chosen)
        return Variants(variants, own if request.too_easy else 0)

    def python(self) -> Variants:
        """Let the designer write a Contract, and repair it from the checker's messages."""
        base = self.request.to_wrap
        chat = self.chat.fresh("python")
        with begin(Episode(base, 0), self.task.benchmarks) as game:
            fields = list(game.state())
        by_verb = {verb(action): str(action) for action in self.request.seen_actions}
        episode = next(episode for episode in self.task.episodes.values() if episode.steps)
        question = prompt(
            "python",
            request=self.request,
            fields=fields,
            actions=[chat.clip(action, 24) for action in by_verb.values()][:SHOWN],
            observation=chat.clip(episode.steps[0].shown.text, 60),
        )
        for _ in range(1 + self.settings.repairs):
            reply = chat.ask(question, CODE_TOKENS, opening=CODE_OPENING, stop="```")
            chat.messages[-1]["content"] += "```"
            source = reply.removeprefix(CODE_OPENING).rstrip() + "\n"
            stack = base.wrap(Contract(name="free", source=source))
            problems = self.task.check(stack).problems
            if not problems:
                break
            question = prompt("repair", problems=problems)
        return Variants([stack], 0)

    def chain(self) -> Variants:
        """Let the designer choose a second task."""
        partners = {f"{stack.benchmark} {stack.task}": stack for stack in self.request.partners}
        question = prompt("choose", what="task", names=partners)
        chosen = self.chat.ask(question, choices=tuple(partners))
        return Variants([self.request.to_wrap.wrap(Chain(next=partners[chosen]))], 0)

    def reuse(self) -> Variants:
        """Let the designer choose a Contract that was approved on another task."""
        approved = {str(contract): contract for contract in self.request.reusable[-SHOWN:]}
        question = prompt("choose", what="rule", names=approved)
        chosen = self.chat.ask(question, choices=tuple(approved))
        return strengths(self.request.to_wrap, approved[chosen])

    def _explore(self, game: Game) -> Action | None:
        """Ask the designer for its next action in the scratch copy."""
        if len(game.episode.steps) == MAX_EXPLORED:
            return None
        has_moved = bool(_passed(game.episode))
        question = prompt(
            "explore",
            seen=self.chat.clip(game.observation, self.chat.room // 8),
            first=not has_moved,
            harder=self.request.too_easy is not None,
            done=DONE,
        )
        done = [DONE] if has_moved else []
        if listed := {str(action): action for action in game.admissible() or ()}:
            return listed.get(self.chat.ask(question, choices=(*listed, *done)))
        tools = [tool for tool in game.tools if tool.name not in self.request.ending_tools]
        calls = action_schema(tools or game.tools)["anyOf"] + [{"const": word} for word in done]
        call = json.loads(self.chat.ask(question, 128, schema={"anyOf": calls}))
        return None if call == DONE else Action(**call)

    def _parameters(
        self, params: dict[str, Param], needed_verbs: list[str], seen_verbs: list[str]
    ) -> dict[str, Any]:
        """The first verb says which actions the Contract is about, so it is one of the win's."""
        if not params:
            return {}
        verbs: dict[str, list[str]] = {}
        for name, param in params.items():
            if param.verb:
                verbs[name] = seen_verbs if verbs else needed_verbs
        schema = record(**{name: _schema(param, verbs.get(name)) for name, param in params.items()})
        answer = self.chat.ask(prompt("params", params=params, verbs=verbs), schema=schema)
        return dict(json.loads(answer))

    def _affects(self, contract: Contract, win: Episode, verbs: list[str]) -> bool:
        """Return whether at full strength a Contract changes the win before its end."""
        params = outline(contract, contract.name).params
        verb_names = [name for name, param in params.items() if param.verb]
        values = dict(zip(verb_names, dict.fromkeys(verbs), strict=False))
        strongest = strengths(win.stack, contract.model_copy(update={"params": values})).stacks[-1]
        prober = Prober(strongest, self.task.benchmarks, max_steps=None)
        own_layer = f"{len(strongest.components)} "
        for seed in range(PREVIEWS):
            for step, change in changes_of(prober.replay(win.sent, seed)):
                is_in_time = step < len(win.steps) or change.hook == "filter_action"
                if change.layer.startswith(own_layer) and is_in_time:
                    return True
        return False


def _passed(episode: Episode) -> list[Action]:
    """Return the actions that did something, and did not end the episode."""
    return [
        step.sent
        for step in episode.steps
        if step.blocked is None and not step.refused and not step.ends
    ]


def _narrowed(
    contracts: dict[str, Contract], is_wanted: Callable[[Contract], bool]
) -> dict[str, Contract]:
    """Return the wanted Contracts, or all of them if none is."""
    wanted = {name: contract for name, contract in contracts.items() if is_wanted(contract)}
    return wanted or contracts


def _schema(param: Param, verbs: list[str] | None) -> dict[str, Any]:
    if param.min is None or param.max is None:
        return {"enum": verbs} if verbs else {"type": "string", "maxLength": 60}
    if isinstance(param.default, int):
        return {"type": "integer", "minimum": param.min, "maximum": param.max}
    tenths = (param.min + (param.max - param.min) * n / 10 for n in range(11))
    return {"enum": sorted({min(param.max, max(param.min, round(value, 2))) for value in tenths})}


@dataclass(frozen=True)
class Way:
    offer: str  # as the designer reads it
    write: Callable[[Writer], Variants]
    suits: Callable[[DesignRequest], object]


WAYS = {
    "prefix": Way(
        offer="start the agent part of the way through a win",
        write=Writer.prefix,
        suits=lambda request: (
            request.evidence.too_hard and open_prefixes(request.task, request.wins)
        ),
    ),
    "explore": Way(
        offer="play the first actions yourself",
        write=Writer.explore,
        suits=lambda request: True,
    ),
    "library": Way(
        offer="add a ready rule",
        write=Writer.from_library,
        suits=lambda request: request.too_easy,
    ),
    "python": Way(
        offer="write a new rule in Python",
        write=Writer.python,
        suits=lambda request: request.too_easy,
    ),
    "chain": Way(
        offer="add a second task",
        write=Writer.chain,
        suits=lambda request: request.too_easy and request.partners,
    ),
    "reuse": Way(
        offer="add a rule approved before",
        write=Writer.reuse,
        suits=lambda request: request.too_easy and request.reusable,
    ),
}
