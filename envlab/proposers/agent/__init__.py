"""A capable model as the designer: it has tools and a budget, and its conversation is stored."""

import json
from dataclasses import replace

from envlab import store
from envlab.core.errors import ModelError
from envlab.core.rate import Rate
from envlab.core.records import Action, Tool
from envlab.harness.game import Episode, begin
from envlab.llm.model import Request, fitted
from envlab.llm.reply import Reply
from envlab.rigger.designers.controls import Control
from envlab.rigger.designers.conversation import DesignerModel, prompt
from envlab.rigger.designers.request import DesignRequest
from envlab.rigger.designers.toolbox import SKIPPED, SUBMITTED, Toolbox, transcript
from envlab.rigger.evidence import clearest_loss, shortest_win
from envlab.rollout import prompt as prompts
from envlab.rollout.policy import action_schema
from envlab.rollout.sampler import PATIENCE, Sampler
from envlab.rollout.turn import Earlier, Turn, seed_of
from envlab.store import Candidate
from envlab.store.candidates import Proposal
from envlab.store.messages import Author, Message

FEW = 3  # calls, from which on it is told how many are left
STORED = 100_000  # characters of a result. No prompt shows more of it


class AgentDesigner(Control):
    """Code names the first weakness. A proposal then comes with the agent's own."""

    name = "agent"

    def __init__(self, model: DesignerModel, sampler: Sampler, max_steps: int | None) -> None:
        assert model.iteration and model.attempt is not None
        self.model, self.sampler, self.max_steps = model, sampler, max_steps
        self.db, self.iteration, self.attempt = sampler.db, model.iteration, model.attempt

    def write(self, request: DesignRequest) -> Proposal | None:
        with begin(Episode(request.base, 0), request.source, self.max_steps) as game:
            fields, tools, limit = list(game.top.active.state()), game.tools, game.max_steps
        first = _task(request, tools, fields, limit)
        toolbox, used = self._resumed(request, tools)
        if used and (call := used[-1].call) and used[-1].text in (SUBMITTED, SKIPPED):
            toolbox.use(call)  # the run was stopped before that took effect
            return toolbox.proposal
        for left in reversed(range(self.model.settings.calls - len(used))):
            messages = store.messages.deliver(self.db, self.iteration)
            try:
                offered = list(toolbox.tools())
                withheld = _withheld(offered, messages, last=not left)
                reply = self._ask(request, first, messages, offered, withheld)
            except ModelError as error:
                latest = [one for one in messages if one.author is Author.DESIGNER][1 - PATIENCE :]
                if sum(not one.call for one in latest) == PATIENCE - 1:
                    raise
                self._save(Message(author=Author.DESIGNER, text=f"Your last reply failed: {error}"))
                continue
            result = toolbox.use(call := Action(**json.loads(reply.text)))[:STORED]
            toolbox.remember(call)
            if 0 < left <= FEW and not (toolbox.proposal or toolbox.skipped):
                result += f"\nCalls left: {left}. The last one must be propose or skip."
            said = {"call": call, "thought": reply.thought, "draft": toolbox.draft.hash}
            with self.db.transaction():
                store.stacks.save(self.db, toolbox.draft)
                self._save(Message(author=Author.DESIGNER, text=result, **said))
                if toolbox.diagnosis:
                    store.designer.save_diagnosis(self.db, self.iteration, toolbox.diagnosis)
            if toolbox.proposal or toolbox.skipped:
                break
        return toolbox.proposal

    def _resumed(self, request: DesignRequest, tools: list[Tool]) -> tuple[Toolbox, list[Message]]:
        """Return the toolbox as the stored conversation left it, and this attempt's calls."""
        every = store.messages.of_iteration(self.db, self.iteration)
        own = [one for one in every if one.attempt == self.attempt]
        if request.past and not any(one.author is Author.RIGGER for one in own):
            self._save(Message(author=Author.RIGGER, text=self._feedback(request.past[-1])))
        drafts = [one.draft for one in every if one.draft]
        draft = store.stacks.load(self.db, drafts[-1]) if drafts else request.base
        probes = self.model.settings.probes * self.attempt
        probes -= len(store.episodes.probes(self.db, self.iteration))
        toolbox = Toolbox(
            request, self.sampler, self.iteration, self.max_steps, draft, probes, tools
        )
        for call in filter(None, (one.call for one in every)):
            toolbox.remember(call)
        return toolbox, [one for one in own if one.author is Author.DESIGNER]

    def _feedback(self, last: Candidate) -> str:
        """Say how a candidate fared, with its own episodes."""
        lines = [f"The verdict on {last.body}: {last.detail}"]
        if last.decision:
            lines.append(f"The user rejected it. {last.reason or ''}")
        if played := store.episodes.of_candidate(self.db, last.id, last.stack):
            listed = (f"{one.id} ({one.purpose}, {one.outcome})" for one in played)
            shown = min(played, key=lambda one: (one.outcome == "won", one.purpose))
            episode = store.episodes.load(self.db, shown.id)
            lines += [
                f"Its episodes: {', '.join(listed)}.",
                transcript(episode, f"Episode {shown.id}"),
            ]
        lines.append("Your draft is as you left it. Change it or the antidote, or skip.")
        return "\n".join(lines)[:STORED]

    def _ask(
        self,
        request: DesignRequest,
        first: str,
        messages: list[Message],
        tools: list[Tool],
        withheld: set[str],
    ) -> Reply:
        settings, model = self.model.settings, self.model.model
        context = min(settings.context, model.context)
        written = min(settings.max_tokens, context // 4)
        longest, own = context - settings.think - written, model.calls_tools
        turn = _turn(prompt("agent", objective=request.objective), first, messages, tools)

        def ask(less: int) -> Reply:
            built = prompts.build(turn, (), "tools" if own else "chat", longest - less, model.count)
            asked = Request(
                built.prompt,
                schema=action_schema([tool for tool in tools if tool.name not in withheld]),
                withheld=withheld,
                tools=tuple(tools) if own else (),
                longest=longest,
                begins=not turn.history,
                think=settings.think,
                max_tokens=written,
                temperature=settings.temperature,
                truncation=settings.truncation,
                seed=seed_of(request.seed, len(messages)),
            )
            return self.model.complete(asked)

        return fitted(ask)

    def _save(self, message: Message) -> None:
        numbered = message.model_copy(update={"attempt": self.attempt})
        store.messages.save(self.db, self.iteration, numbered)


def _withheld(tools: list[Tool], messages: list[Message], last: bool) -> set[str]:
    """The last call must end the attempt, and a tool that was just called twice alike must rest."""
    if last:
        return {tool.name for tool in tools} - {"propose", "skip"}
    calls = [one.call for one in messages if one.call][-2:]
    return {calls[0].name} if len(calls) == 2 and calls[0] == calls[1] else set()


def _task(request: DesignRequest, tools: list[Tool], fields: list[str], limit: int) -> str:
    episodes = request.episodes
    number = clearest_loss(episodes, request.findings) or shortest_win(episodes)
    assert number
    return prompt(
        "agent_task",
        request=request,
        instructions=request.source.about(request.base.benchmark).instructions,
        rate=Rate.of(one.outcome for one in episodes.values()),
        episode=transcript(episodes[number], f"Episode {number}"),
        example=str(episodes[number].steps[0].sent)[:200],
        tools=tools,
        fields=fields,
        limit=limit,
    )


def _turn(instructions: str, first: str, messages: list[Message], tools: list[Tool]) -> Turn:
    """Return the conversation as a turn. A line to the designer follows the result before it."""
    texts, calls, order = [first], list[Message](), [m for m in messages if m.position is None]
    for number in range(len(order) + 1):
        for line in (one for one in messages if one.position == number):
            texts[-1] += f"\n\n{'The user says: ' * (line.author is Author.PERSON)}{line.text}"
        for one in order[number : number + 1]:
            if one.call:
                calls.append(one)
                texts.append(one.text)
            else:
                texts[-1] += f"\n\n{one.text}"
    history = [(one.call, text) for one, text in zip(calls, texts[1:], strict=True) if one.call]
    turn = Turn("", "", instructions, texts[0], history, tools, None, 0)
    return replace(turn, earlier=tuple(Earlier(thought=one.thought) for one in calls))
