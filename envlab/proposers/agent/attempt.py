"""One attempt of the agent: its calls, each stored with its result, up to a proposal."""

import json

from pydantic import Field

from envlab import store
from envlab.core.errors import ModelError
from envlab.core.rate import Rate
from envlab.core.records import Action, Tool
from envlab.harness.game import Episode, begin
from envlab.llm.model import Request, fitted
from envlab.llm.reply import Reply
from envlab.loop.designer_model import DesignerModel
from envlab.proposers._request import DesignRequest, WaySettings
from envlab.proposers.agent.toolbox import SKIPPED, SUBMITTED, Toolbox, transcript
from envlab.rollout import prompt
from envlab.rollout.policy import action_schema
from envlab.rollout.sampler import PATIENCE
from envlab.rollout.templates import render
from envlab.rollout.turn import Earlier, Turn, seed_of
from envlab.scoring.weaknesses import clearest_loss, shortest_win
from envlab.store import Candidate
from envlab.store.candidates import Proposal
from envlab.store.messages import AgentMessage, Author

PROMPTS = "envlab.proposers.agent"
FEW = 3  # calls, from which on it is told how many are left
STORED = 100_000  # characters of a result. No prompt shows more of it


class AgentSettings(WaySettings):
    calls: int = Field(30, ge=1, le=1000)  # for one attempt
    probes: int = Field(8, ge=0, le=1000)  # rollouts, for one attempt
    max_tokens: int = Field(2048, ge=64)  # of one call


class Attempt:
    def __init__(self, request: DesignRequest, settings: AgentSettings) -> None:
        self.request = request
        self.settings = settings
        self.task = request.task
        self.db = self.task.db
        self.iteration = self.task.iteration.id
        self.number = self.task.iteration.attempts + 1
        self.designer = DesignerModel(self.task.bench, self.iteration, self.number)

    def run(self) -> Proposal | None:
        """Go on from the stored calls, until the agent proposes or skips, or has no call left."""
        task = self.task
        with begin(Episode(task.base, 0), task.benchmarks, task.bench.max_steps) as game:
            game_tools = game.tools
            briefing = self._briefing(game_tools, list(game.state()), game.max_steps)
        stored = store.messages.of_iteration(self.db, self.iteration)
        own = [message for message in stored if message.attempt == self.number]
        if self.request.past and not any(message.author is Author.RIGGER for message in own):
            feedback = self._feedback(self.request.past[-1])
            self._save(AgentMessage(author=Author.RIGGER, text=feedback))
        toolbox = self._toolbox(stored, game_tools)

        calls = [message for message in own if message.author is Author.DESIGNER]
        if calls and calls[-1].call and calls[-1].text in (SUBMITTED, SKIPPED):
            toolbox.use(calls[-1].call)  # the run was stopped before that took effect
            return toolbox.proposal
        for left in reversed(range(self.settings.calls - len(calls))):
            self._call(toolbox, briefing, left)
            if toolbox.is_finished:
                break
        return toolbox.proposal

    def _call(self, toolbox: Toolbox, briefing: str, left: int) -> None:
        """Ask for one call, and store it with its result. `left` more may follow."""
        messages = store.messages.deliver(self.db, self.iteration)
        tools = list(toolbox.tools())
        try:
            reply = self._ask(briefing, messages, tools, _withheld(tools, messages, last=not left))
        except ModelError as error:
            if _failures_in_a_row(messages) >= PATIENCE - 1:
                raise
            said = f"Your last reply failed: {error}"
            self._save(AgentMessage(author=Author.DESIGNER, text=said))
            return
        call = Action(**json.loads(reply.text))
        result = toolbox.use(call)[:STORED]
        toolbox.remember(call)
        if 0 < left <= FEW and not toolbox.is_finished:
            result += f"\nCalls left: {left}. The last one must be propose or skip."
        message = AgentMessage(
            author=Author.DESIGNER,
            text=result,
            call=call,
            thought=reply.thought,
            draft=toolbox.draft.hash,
        )
        with self.db.transaction():
            store.stacks.save(self.db, toolbox.draft)
            self._save(message)
            if toolbox.diagnosis:
                store.designer.save_diagnosis(self.db, self.iteration, toolbox.diagnosis)

    def _toolbox(self, stored: list[AgentMessage], game_tools: list[Tool]) -> Toolbox:
        """Return the toolbox as the stored conversation has left it."""
        drafts = [message.draft for message in stored if message.draft]
        probed = len(store.episodes.probes(self.db, self.iteration))
        toolbox = Toolbox(
            request=self.request,
            draft=store.stacks.load(self.db, drafts[-1]) if drafts else self.task.base,
            probes=self.settings.probes * self.number - probed,
            game_tools=game_tools,
        )
        for message in stored:
            if message.call:
                toolbox.remember(message.call)
        return toolbox

    def _briefing(self, tools: list[Tool], fields: list[str], limit: int) -> str:
        """Return the first message: the task, the findings and one episode."""
        episodes = self.task.episodes
        number = clearest_loss(episodes, self.task.findings) or shortest_win(episodes)
        assert number
        return render(
            PROMPTS,
            "agent_task",
            request=self.request,
            instructions=self.task.benchmarks.about(self.task.base.benchmark).instructions,
            rate=Rate.of(episode.outcome for episode in episodes.values()),
            episode=transcript(episodes[number], f"Episode {number}"),
            example=str(episodes[number].steps[0].sent)[:200],
            tools=tools,
            fields=fields,
            limit=limit,
        )

    def _feedback(self, last: Candidate) -> str:
        """Say how a candidate fared, with its own episodes."""
        lines = [f"The verdict on {last.body}: {last.detail}"]
        if last.decision:
            lines.append(f"The user rejected it. {last.reason or ''}")
        if played := store.episodes.of_candidate(self.db, last.id, last.stack):
            listed = (f"{episode.id} ({episode.purpose}, {episode.outcome})" for episode in played)
            lines.append(f"Its episodes: {', '.join(listed)}.")
            shown = min(played, key=lambda episode: (episode.outcome == "won", episode.purpose))
            lines.append(transcript(store.episodes.load(self.db, shown.id), f"Episode {shown.id}"))
        lines.append("Your draft is as you left it. Change it or the antidote, or skip.")
        return "\n".join(lines)[:STORED]

    def _ask(
        self, briefing: str, messages: list[AgentMessage], tools: list[Tool], withheld: set[str]
    ) -> Reply:
        settings = self.designer.settings
        model = self.designer.model
        context = min(settings.context, model.context)
        written = min(self.settings.max_tokens, context // 4)
        longest = context - settings.think - written
        instructions = render(PROMPTS, "agent", criterion=self.request.criterion)
        turn = _turn(instructions, briefing, messages, tools)
        form: prompt.Form = "tools" if model.calls_tools else "chat"

        def ask(less: int) -> Reply:
            request = Request(
                prompt.build(turn, (), form, longest - less, model.count).prompt,
                schema=action_schema([tool for tool in tools if tool.name not in withheld]),
                withheld=withheld,
                tools=tuple(tools) if model.calls_tools else (),
                longest=longest,
                begins=not turn.history,
                think=settings.think,
                max_tokens=written,
                temperature=settings.temperature,
                truncation=settings.truncation,
                seed=seed_of(self.task.seed, len(messages)),
            )
            return self.designer.complete(request)

        return fitted(ask)

    def _save(self, message: AgentMessage) -> None:
        numbered = message.model_copy(update={"attempt": self.number})
        store.messages.save(self.db, self.iteration, numbered)


def _failures_in_a_row(messages: list[AgentMessage]) -> int:
    failures = 0
    for message in messages:
        if message.author is Author.DESIGNER:
            failures = 0 if message.call else failures + 1
    return failures


def _withheld(tools: list[Tool], messages: list[AgentMessage], last: bool) -> set[str]:
    """The last call must end the attempt, and a tool that was just called twice alike must rest."""
    if last:
        return {tool.name for tool in tools} - {"propose", "skip"}
    calls = [message.call for message in messages if message.call]
    if len(calls) >= 2 and calls[-1] == calls[-2]:
        return {calls[-1].name}
    return set()


def _turn(
    instructions: str, briefing: str, messages: list[AgentMessage], tools: list[Tool]
) -> Turn:
    """Return the conversation as a turn. What is no call is added to the result before it."""
    results = [briefing]
    calls = []
    thoughts = []
    for message in _in_order(messages):
        if message.call:
            calls.append(message.call)
            thoughts.append(Earlier(thought=message.thought))
            results.append(message.text)
        elif message.author is Author.PERSON:
            results[-1] += f"\n\nThe user says: {message.text}"
        else:
            results[-1] += f"\n\n{message.text}"
    return Turn(
        benchmark="",
        task="",
        instructions=instructions,
        first=results[0],
        history=list(zip(calls, results[1:], strict=True)),
        tools=tools,
        admissible=None,
        seed=0,
        earlier=tuple(thoughts),
    )


def _in_order(messages: list[AgentMessage]) -> list[AgentMessage]:
    """A line to the designer goes where it was delivered: after so many of the other messages."""
    others = [message for message in messages if message.position is None]
    ordered = []
    for position in range(len(others) + 1):
        ordered += [message for message in messages if message.position == position]
        ordered += others[position : position + 1]
    return ordered
