"""An agent designer's tools. Each answers in text, and a mistake is an answer too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from envlab import store
from envlab.core.errors import ComponentError, InputError
from envlab.core.rate import Rate
from envlab.core.records import Action, Parameter, Tool, misuse
from envlab.harness import game, library
from envlab.harness.files import validate
from envlab.harness.outline import outline
from envlab.harness.parsing import parse
from envlab.harness.stack import Chain, Component, Contract, Stack, Stage
from envlab.rigger.chance import is_random
from envlab.rigger.designers.request import DesignRequest
from envlab.rigger.designers.variants import strengths
from envlab.rigger.hints import hints
from envlab.rigger.probes import Prober
from envlab.rollout.sampler import Sampler
from envlab.store import Diagnosis, Links, Purpose, Verdict
from envlab.store.candidates import Proposal
from envlab.store.support import Support

STRATEGY = "agent"
SUBMITTED, SKIPPED = "It is being tested.", "The task is skipped."
READY = "use_"  # and a library Contract's name is the tool that adds it
ADVICE = {  # on a Contract that a check has refused
    Verdict.NO_EFFECT: " If only certain actions reach it, play those first and add it again.",
    Verdict.SYNTAX: " Write it on several lines, indented as in the example.",
}
CALL = re.compile(r"(\w+)\(([^()]*)\)")  # as a model may write an action
# An action that is used as if it were its text, which could never match.
AS_TEXT = re.compile(r"""(?<![\w.(])action(?=\s*[=!]=\s*['"]|\.(startswith|endswith|split)\()""")
MAX_PATHS = 8
MAX_OFFERED = 40  # actions that are listed after a Stage's wrong one
ENDINGS = {"won": "won", "lost": "lost", "truncated": "not won", "error": "ended by an error"}


def _optional(name: str, kind: str = "string") -> Parameter:
    return Parameter(name, kind, required=False)  # type: ignore[arg-type]


@dataclass
class Toolbox:
    """`draft` is the stack so far. `proposal`, or else `skipped`, ends the attempt."""

    request: DesignRequest
    sampler: Sampler
    iteration: int
    max_steps: int | None
    draft: Stack
    probes: int  # rollouts that are left
    game_tools: list[Tool]
    paths: list[list[Action]] = field(default_factory=list)  # that it has played, newest first
    proposal: Proposal | None = None
    diagnosis: Diagnosis | None = None
    skipped: bool = False

    def tools(self) -> Iterator[Tool]:
        """Yield the tools. Each but a ready Contract's is a method of the same name."""
        actions, text = Parameter("actions"), Parameter
        yield Tool(
            "read_episode",
            "Show an episode of the agent, from a step on.",
            (Parameter("episode", "integer"), _optional("start", "integer")),
        )
        yield Tool(
            "add_stage",
            "Add a Stage to the draft. actions: one on each line, such as the first steps of an "
            "episode. They must not end the task. If secret, the agent is not told of them.",
            (actions, _optional("secret", "boolean")),
        )
        said = "Add a Contract to the draft. python_code: its whole source, with def and return."
        yield Tool("add_contract", said, (text("python_code"),))
        for name, contract in library.library().items():
            if not is_random(contract):
                yield _ready(name, contract)
        if tasks := tuple(stack.task for stack in self.request.partners):
            said = "Add a second task, which follows the first."
            yield Tool("add_chain", said, (Parameter("task", choices=tasks),))
        yield Tool("undo", "Remove the draft's last component.")
        yield Tool("play", "Play actions yourself, in a new scratch copy of the draft.", (actions,))
        yield Tool(
            "probe",
            "Let the agent play the draft, with or without a line of advice. It is costly.",
            (Parameter("rollouts", "integer"), _optional("advice")),
        )
        yield Tool(
            "propose",
            "Submit the draft. weakness: its name, in a few words. why: how the draft brings it "
            "out. antidote: one line that tells the agent what to do in that situation. "
            "winning_actions: a win of the draft.",
            (text("weakness"), text("why"), text("antidote"), _optional("winning_actions")),
        )
        yield Tool("skip", "Give up on this task.", (text("reason"),))

    def use(self, call: Action) -> str:
        """Return a call's result."""
        if problem := misuse(call, list(self.tools())):
            return f"Error: {problem}"
        try:
            if call.name.startswith(READY):
                return self._add(library.contract(call.name.removeprefix(READY), **call.kwargs))
            return str(getattr(self, call.name)(**call.kwargs))
        except (InputError, ComponentError) as error:
            return f"Error: {error}"

    def remember(self, call: Action) -> None:
        """Note the actions of a call to `play`, since they may reach a Contract."""
        if call.name == "play" and isinstance(actions := call.kwargs.get("actions"), str):
            self.paths = [self._actions(actions), *self.paths][:MAX_PATHS]

    def read_episode(self, episode: int, start: int = 1) -> str:
        if not 0 < episode < 2**31:
            raise InputError(f"There is no episode {episode}.")
        store.episodes.require_training(self.sampler.db, [episode])
        return transcript(
            store.episodes.load(self.sampler.db, episode), f"Episode {episode}", start
        )

    def add_stage(self, actions: str, secret: bool = False) -> str:
        listed, note = self._actions(actions), ""
        steps = Prober(self.draft, self.request.source, 10**4).replay(listed[:1000]).steps
        if steps[1:] and steps[-1].ends:
            note = f"`{steps[-1].sent}` ends the task, so the Stage stops before it.\n"
            listed = listed[: len(steps) - 1]
        fields = {"actions": listed, "origin": "designer", "recap": not secret}
        return note + self._add(validate(Stage, fields, "The Stage"))

    def add_contract(self, python_code: str) -> str:
        code = python_code.strip().removeprefix("```python").removesuffix("```").strip() + "\n"
        code = AS_TEXT.sub("command(action)", code)
        return self._add(validate(Contract, {"name": "designed", "source": code}, "The Contract"))

    def add_chain(self, task: str) -> str:
        return self._add(Chain(next=next(s for s in self.request.partners if s.task == task)))

    def undo(self) -> str:
        if self.draft == self.request.base:
            raise InputError("The draft has no component of yours.")
        self.draft = self.draft.bare().wrap(*self.draft.components[:-1])
        return f"The draft is now: {self.draft}."

    def play(self, actions: str) -> str:
        source = self.request.source
        played = game.play(self.draft, self._actions(actions), source, max_steps=self.max_steps)
        return transcript(played, "Your play")

    def probe(self, rollouts: int, advice: str = "") -> str:
        if not 1 <= rollouts <= self.probes:
            raise InputError(f"You have {self.probes} rollouts left for probes.")
        sampler = self.sampler.hinted(hints(advice).antidote) if advice.strip() else self.sampler
        done = sum(one.purpose is Purpose.PROBE for one in sampler.played(self.draft))
        self.probes -= rollouts
        links = Links(iteration=self.iteration)
        results = sampler.at_least(self.draft, done + rollouts, Purpose.PROBE, links)[-rollouts:]
        shown = min(results, key=lambda one: one.outcome == "won")
        listed = ", ".join(f"{one.id} ({one.outcome})" for one in results)
        rate = Rate.of(one.outcome for one in results)
        said = f"The agent won {rate.wins} of {rate.n}: {listed}.\n{self.read_episode(shown.id)}"
        if rate.wins == rate.n and not advice.strip():
            said += "\nSo the draft does not bring out a weakness yet. Undo, or add a setback."
        return said

    def propose(self, weakness: str, why: str, antidote: str, winning_actions: str = "") -> str:
        request, draft, path = self.request, self.draft, self._actions(winning_actions)
        if draft == request.base:
            raise InputError("The draft is empty. Add a Stage or a Contract first.")
        line = hints(antidote).antidote if antidote.strip() or request.objective.aimed else ""
        paths = [path, *self.paths] if path else self.paths
        tried = [key for key, one in request.tested.items() if one.antidote in (None, line)]
        for problem in (report := request.check(draft, paths, tried)).problems:
            raise InputError(problem.message)
        if path and not report.proof:  # a slip in them matters only if no other win is known
            raise InputError(f"The actions do not win the draft.\n{self.play(winning_actions)}")
        variants, first = [draft], 0
        if isinstance(last := draft.components[-1], Contract):
            variants, first = strengths(draft.bare().wrap(*draft.components[:-1]), last)
        assert request.diagnosis
        name, said = " ".join(weakness.split())[:80].rstrip("."), " ".join(why.split())[:500]
        self.diagnosis = replace(request.diagnosis, weakness=name or STRATEGY, text="", antidote="")
        support = Support(antidote=line, paths=paths)
        self.proposal = Proposal(STRATEGY, variants, first, said, support)
        return SUBMITTED

    def skip(self, reason: str) -> str:
        self.skipped = True
        return SKIPPED

    def _add(self, component: Component) -> str:
        fields = {**dict(self.draft), "components": (*self.draft.components, component)}
        stack = validate(Stack, fields, "The draft")
        report = self.request.check(stack, self.paths, ())
        notes = [warning.message for warning in report.warnings]
        for problem in report.problems:
            advice = (
                ADVICE.get(Verdict(problem.code), "") if isinstance(component, Contract) else ""
            )
            if isinstance(component, Stage) and problem.code == Verdict.STAGE_REFUSED:
                advice = self._offered(component)
            raise InputError(f"{problem.message} It was not added.{advice}")
        if report.proof:
            notes.append("These actions win it:\n" + "\n".join(map(str, report.proof.actions)))
        self.draft = stack
        return "\n".join(
            [f"The draft is now: {stack}.", *notes, "Probe it, to see if the agent loses."]
        )

    def _offered(self, stage: Stage) -> str:
        """Say what could be done in place of a Stage's first refused action."""
        with game.begin(game.Episode(self.draft, 0), self.request.source, 10**4) as scratch:
            for action in stage.actions:
                offered, step = scratch.admissible() or [], scratch.step(action)
                if step.refused or step.blocked is not None:
                    break
        listed = "; ".join(map(str, offered[:MAX_OFFERED]))
        return f" A Stage holds only actions. Possible there: {listed}" if listed else ""

    def _actions(self, text: str) -> list[Action]:
        found = []
        for line in filter(None, (one.strip().removeprefix("> ") for one in text.splitlines())):
            whole = parse(line, self.game_tools)
            if not misuse(whole, self.game_tools):  # a shell's command may hold ; and ()
                found.append(whole)
                continue
            listed = CALL.sub(lambda call: f"{call[1]} {call[2].replace(',', ' ')};", line)
            found += [parse(part, self.game_tools) for part in listed.split(";") if part.strip()]
        return found


def transcript(episode: game.Episode, title: str, start: int = 1) -> str:
    """Return an episode as the agent saw it, from a step on."""
    lines: Sequence[str] = [f"> {s.sent}\n{s.shown.text}" for s in episode.steps]
    lines = [episode.start.shown.text, *lines] if start <= 1 else lines[start - 1 :]
    ending = f"It was {ENDINGS[episode.outcome]} after {len(episode.steps)} steps."
    return "\n".join([f"{title}:", *lines, f"{ending} {episode.error or ''}".strip()])


def _ready(name: str, contract: Contract) -> Tool:
    declared = outline(contract, name)
    types = {int: "integer", float: "number", str: "string"}
    parameters, said = [], [f"Add a ready Contract. {declared.summary}"]
    for key, param in declared.params.items():
        parameters.append(Parameter(key, types[type(param.default)], required=param.verb))  # type: ignore[arg-type]
        said.append(f"{key}: {'the first word of an action' if param.verb else param}.")
    return Tool(READY + name, " ".join(said), tuple(parameters))
