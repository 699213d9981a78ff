"""An agent designer's tools. Each answers in text, and a mistake is an answer too."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from envlab import store
from envlab.core.errors import ComponentError, InputError
from envlab.core.rate import Rate
from envlab.core.records import Action, Parameter, Tool, misuse
from envlab.core.text import counted
from envlab.harness import game, library
from envlab.harness.files import validate
from envlab.harness.outline import outline
from envlab.harness.parsing import parse
from envlab.harness.stack import Chain, Component, Contract, Stack, Stage
from envlab.loop.chance import is_random
from envlab.loop.hints import hints
from envlab.loop.probes import Prober
from envlab.loop.proposer import CITED
from envlab.loop.task_run import NO_STEP_LIMIT, TaskRun
from envlab.loop.variants import Variants, strengths
from envlab.proposers._request import DesignRequest
from envlab.proposers.agent.evidence import transcript
from envlab.proposers.agent.overview import SessionView
from envlab.rollout.sampler import Results
from envlab.store import Diagnosis, Links, Purpose, Verdict
from envlab.store.candidates import Proposal
from envlab.store.support import Support
from envlab.stress.condition import StressCondition
from envlab.stress.kind import ConditionKind, Spot
from envlab.stress.reference import Reference
from envlab.stress.running import kinds_for

WAY = "agent"
SUBMITTED = "It is being tested."
SKIPPED = "The task is skipped."
MOVED = "You go on there."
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


def _optional(name: str, kind: str = "string") -> Parameter:
    return Parameter(name, kind, required=False)  # type: ignore[arg-type]


@dataclass
class Toolbox:
    """`draft` is the stack so far. `proposal`, or else `skipped`, ends the attempt."""

    request: DesignRequest
    draft: Stack
    probes: int  # rollouts that are left
    game_tools: list[Tool]
    sees_session: bool  # whether it has the tools that look beyond its task
    paths: list[list[Action]] = field(default_factory=list)  # that it has played, newest first
    proposal: Proposal | None = None
    diagnosis: Diagnosis | None = None
    skipped: bool = False

    @property
    def task(self) -> TaskRun:
        return self.request.task

    @property
    def session(self) -> SessionView:
        return SessionView(self.task)

    @property
    def own_components(self) -> tuple[Component, ...]:
        """Those that the draft adds to the base."""
        return self.draft.components[len(self.task.base.components) :]

    @property
    def is_finished(self) -> bool:
        return bool(self.proposal) or self.skipped

    def tools(self) -> Iterator[Tool]:
        """Yield the tools. Each but a ready Contract's is a method of the same name."""
        actions = Parameter("actions")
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
        yield Tool("add_contract", said, (Parameter("python_code"),))
        for name, contract in library.library().items():
            if not is_random(contract):
                yield _ready(name, contract)
        if tasks := tuple(stack.task for stack in self.request.partners):
            said = "Add a second task, which follows the first."
            yield Tool("add_chain", said, (Parameter("task", choices=tasks),))
        yield Tool(
            "undo",
            "Remove one of your components from the draft: the last, or that of a number from 1.",
            (_optional("component", "integer"),),
        )
        yield Tool("play", "Play actions yourself, in a new scratch copy of the draft.", (actions,))
        yield Tool(
            "probe",
            "Let the agent play the draft, with or without a line of advice. It is costly.",
            (Parameter("rollouts", "integer"), _optional("advice")),
        )
        if self.sees_session:
            yield from self._session_tools()
        yield Tool(
            "propose",
            "Submit the draft. weakness: its name, in a few words. why: how the draft brings it "
            "out. antidote: one line that tells the agent what to do in that situation. "
            "winning_actions: a win of the draft.",
            (
                Parameter("weakness"),
                Parameter("why"),
                Parameter("antidote"),
                _optional("winning_actions"),
            ),
        )
        yield Tool("skip", "Give up on this task.", (Parameter("reason"),))

    def _session_tools(self) -> Iterator[Tool]:
        yield Tool("stress", "Show how the agent does under conditions that real agents meet.")
        yield Tool(
            "add_condition",
            "Add a condition of the stress table to the draft. place: the verb in its brackets.",
            (
                Parameter("kind", choices=tuple(self._kinds)),
                _optional("place"),
                _optional("strength", "integer"),
            ),
        )
        yield Tool("read_findings", "Show what was proposed on the other tasks, and how it fared.")
        said = "Add the Contracts of an earlier candidate to the draft."
        yield Tool("reuse", said, (Parameter("candidate", "integer"),))
        yield Tool(
            "probe_elsewhere",
            "Let the agent play the draft's Contracts on so many other tasks, once on each.",
            (Parameter("tasks", "integer"), _optional("advice")),
        )
        yield Tool("list_tasks", "List the other tasks that are open.")
        yield Tool(
            "move_to",
            "Leave this task for an open one. The draft's Contracts and your note go with you.",
            (Parameter("task"), Parameter("note")),
        )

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
        store.episodes.require_training(self.task.db, [episode])
        return transcript(store.episodes.load(self.task.db, episode), f"Episode {episode}", start)

    def stress(self) -> str:
        return self.session.stress()

    def read_findings(self) -> str:
        return self.session.findings() or "Nothing has been proposed on another task yet."

    def list_tasks(self) -> str:
        return self.session.tasks()

    def move_to(self, task: str, note: str) -> str:
        self.session.hand_over(task, note, self._own_contracts)
        self.skipped = True
        return MOVED

    def add_condition(self, kind: str, place: str = "", strength: int = 1) -> str:
        task = self.task
        wins = (game.play(task.base.bare(), win.actions, task.benchmarks) for win in task.wins())
        if not (win := next((own for own in wins if own.outcome == "won"), None)):
            raise InputError("A condition is laid over a win of the task, and none is known.")
        reference = Reference(win, task.benchmarks)
        spots = self._kinds[kind].spots(reference)
        if Spot(place, strength) not in spots:
            named = "; ".join(map(self._kinds[kind].describe, spots)) or "none"
            raise InputError(f"That does not fit this task. These do: {named}.")
        condition = StressCondition(((self._kinds[kind], Spot(place, strength)),))
        stressed = condition.winnable(reference, 0, task.seed, False, task.bench.max_steps)
        if not stressed or not stressed.proof:
            raise InputError("No way was found to lay it so that this task can still be won.")
        self.paths = [stressed.proof.sent, *self.paths][:MAX_PATHS]
        return self._add(*stressed.stack.components)

    def reuse(self, candidate: int) -> str:
        return self._add(*self.session.contracts_of(candidate))

    def add_stage(self, actions: str, secret: bool = False) -> str:
        listed = self._actions(actions)
        note = ""
        steps = Prober(self.draft, self.task.benchmarks, NO_STEP_LIMIT).replay(listed[:1000]).steps
        if len(steps) > 1 and steps[-1].ends:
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

    def undo(self, component: int | None = None) -> str:
        kept = list(self.own_components)
        if not kept:
            raise InputError("The draft has no component of yours.")
        if component is not None and not 1 <= component <= len(kept):
            raise InputError(f"Your components have the numbers 1 to {len(kept)}.")
        del kept[(component or len(kept)) - 1]
        draft = self.task.base.wrap(*kept)
        game.sound(Prober(draft, self.task.benchmarks, None).replay([]))  # a Stage may rest on it
        self.draft = draft
        return f"The draft is now: {self.draft}."

    def play(self, actions: str) -> str:
        source = self.task.benchmarks
        played = game.play(
            self.draft, self._actions(actions), source, max_steps=self.task.bench.max_steps
        )
        return transcript(played, "Your play")

    def probe(self, rollouts: int, advice: str = "") -> str:
        self._spend(rollouts)
        return self._outcomes(self._probed(self.draft, rollouts, advice))

    def probe_elsewhere(self, tasks: int, advice: str = "") -> str:
        if not self._own_contracts:
            raise InputError("The draft has no Contract of yours. A Stage is of its own task.")
        others = [task for task in self.session.training_tasks if task != self.task.base.bare()]
        if not others:
            raise InputError("There is no other training task.")
        random.Random(self.task.seed).shuffle(others)
        self._spend(min(tasks, len(others)))
        stacks = [task.wrap(*self._own_contracts) for task in others[:tasks]]
        return self._outcomes([one for stack in stacks for one in self._probed(stack, 1, advice)])

    def propose(self, weakness: str, why: str, antidote: str, winning_actions: str = "") -> str:
        draft = self.draft
        if draft == self.task.base:
            raise InputError("The draft is empty. Add a Stage or a Contract first.")
        advice = ""
        if antidote.strip() or self.request.criterion.needs_antidote:
            advice = hints(antidote).antidote
        win = self._actions(winning_actions)
        paths = [win, *self.paths] if win else self.paths
        tried = [
            key for key, tested in self.task.tested.items() if tested.antidote in (None, advice)
        ]
        report = self.task.check(draft, paths, tried)
        if report.problems:
            raise InputError(report.problems[0].message)
        if win and not report.proof:  # a slip in them matters only if no other win is known
            raise InputError(f"The actions do not win the draft.\n{self.play(winning_actions)}")

        *inner, last = draft.components
        variants = Variants([draft], 0)
        if isinstance(last, Contract):
            variants = strengths(draft.bare().wrap(*inner), last)
        name = " ".join(weakness.split())[:80].rstrip(".")
        self.diagnosis = self._diagnosis(name or WAY)
        self.proposal = Proposal(
            variants=variants.stacks,
            rationale=" ".join(why.split())[:500],
            first=variants.first,
            way=WAY,
            support=Support(antidote=advice, paths=paths),
        )
        return SUBMITTED

    def skip(self, reason: str) -> str:
        self.skipped = True
        return SKIPPED

    @property
    def _kinds(self) -> dict[str, ConditionKind]:
        about = self.task.benchmarks.about(self.task.base.benchmark)
        return {kind.name: kind for kind in kinds_for(about, None)}

    @property
    def _own_contracts(self) -> list[Contract]:
        return [component for component in self.own_components if isinstance(component, Contract)]

    def _spend(self, rollouts: int) -> None:
        if not 1 <= rollouts <= self.probes:
            raise InputError(f"You have {self.probes} rollouts left for probes.")
        self.probes -= rollouts

    def _probed(self, stack: Stack, rollouts: int, advice: str) -> Results:
        sampler = self.task.sampler
        if advice.strip():
            sampler = sampler.hinted(hints(advice).antidote)
        done = sum(episode.purpose is Purpose.PROBE for episode in sampler.played(stack))
        links = Links(iteration=self.task.iteration.id)
        return sampler.at_least(stack, done + rollouts, Purpose.PROBE, links)[-rollouts:]

    def _outcomes(self, results: Results) -> str:
        shown = min(results, key=lambda episode: episode.outcome == "won")
        listed = ", ".join(f"{own.id} ({own.outcome} on {own.task})" for own in results)
        rate = Rate.of(episode.outcome for episode in results)
        return f"The agent won {rate.wins} of {rate.n}: {listed}.\n{self.read_episode(shown.id)}"

    def _diagnosis(self, weakness: str) -> Diagnosis:
        """Only a loss of this very draft can show the weakness that it was made for."""
        probes = store.episodes.probes(self.task.db, self.task.iteration.id)
        own = [episode for episode in probes if episode.stack == self.draft.hash]
        lost = [episode for episode in own if episode.outcome in ("lost", "truncated")]
        fact = f"It lost {len(lost)} of the designer's {counted(len(own), 'probe')}." if own else ""
        cites = tuple((episode.id, episode.length) for episode in lost[:CITED])
        return Diagnosis(weakness=weakness, text="", fact=fact, cites=cites)

    def _add(self, *components: Component) -> str:
        component = components[-1]
        fields = {**dict(self.draft), "components": (*self.draft.components, *components)}
        stack = validate(Stack, fields, "The draft")
        report = self.task.check(stack, self.paths, ())
        if report.problems:
            problem = report.problems[0]
            advice = ""
            if isinstance(component, Contract):
                advice = ADVICE.get(Verdict(problem.code), "")
            if isinstance(component, Stage) and problem.code == Verdict.STAGE_REFUSED:
                advice = self._offered(component)
            raise InputError(f"{problem.message} It was not added.{advice}")
        notes = [warning.message for warning in report.warnings]
        if report.proof:
            notes.append("These actions win it:\n" + "\n".join(map(str, report.proof.actions)))
        self.draft = stack
        return "\n".join([f"The draft is now: {stack}.", *notes])

    def _offered(self, stage: Stage) -> str:
        """Say what could be done in place of a Stage's first refused action."""
        offered: list[Action] = []

        def look(scratch: game.Game) -> bool:
            steps = scratch.episode.steps
            if steps and (steps[-1].refused or steps[-1].blocked is not None):
                return True
            offered[:] = scratch.admissible() or []
            return False

        game.run(
            game.Episode(self.draft, 0),
            self.task.benchmarks,
            game.in_order(stage.actions),
            max_steps=NO_STEP_LIMIT,
            observers=[look],
            verify=False,
        )
        listed = "; ".join(map(str, offered[:MAX_OFFERED]))
        return f" A Stage holds only actions. Possible there: {listed}" if listed else ""

    def _actions(self, text: str) -> list[Action]:
        found = []
        for line in filter(None, (raw.strip().removeprefix("> ") for raw in text.splitlines())):
            whole = parse(line, self.game_tools)
            if not misuse(whole, self.game_tools):  # a shell's command may hold ; and ()
                found.append(whole)
                continue
            listed = CALL.sub(lambda call: f"{call[1]} {call[2].replace(',', ' ')};", line)
            found += [parse(part, self.game_tools) for part in listed.split(";") if part.strip()]
        return found


def _ready(name: str, contract: Contract) -> Tool:
    declared = outline(contract, name)
    types = {int: "integer", float: "number", str: "string"}
    parameters = []
    said = [f"Add a ready Contract. {declared.summary}"]
    for key, param in declared.params.items():
        parameters.append(Parameter(key, types[type(param.default)], required=param.verb))  # type: ignore[arg-type]
        said.append(f"{key}: {'the first word of an action' if param.verb else param}.")
    return Tool(READY + name, " ".join(said), tuple(parameters))
