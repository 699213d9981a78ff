"""One attempt of the agent: its calls, each stored with its result, up to a proposal."""

import json

from pydantic import Field

from envlab import store
from envlab.core.errors import ModelError
from envlab.core.groups import grouped
from envlab.core.rate import Rate
from envlab.core.records import Action, Tool
from envlab.core.text import counted
from envlab.harness.game import Episode, begin
from envlab.llm.model import Request, fitted
from envlab.llm.reply import Reply
from envlab.loop.designer_model import DesignerModel
from envlab.proposers._request import DesignRequest, WaySettings
from envlab.proposers.agent import evidence
from envlab.proposers.agent.overview import SessionView
from envlab.proposers.agent.toolbox import MOVED, SKIPPED, SUBMITTED, Toolbox
from envlab.rollout import prompt
from envlab.rollout.policy import action_schema
from envlab.rollout.sampler import PATIENCE
from envlab.rollout.templates import render
from envlab.rollout.turn import Earlier, Turn, seed_of
from envlab.scoring.weaknesses import clearest_loss, shortest_win
from envlab.store import Candidate, EpisodeSummary, Purpose, meta
from envlab.store.candidates import Proposal
from envlab.store.messages import AgentMessage, Author

PROMPTS = "envlab.proposers.agent"
ENDING = ("propose", "skip", "move_to")  # the tools that end an attempt
ROOMY = 8192  # tokens of context, below which the tools that look beyond the task have no room
STORED = 100_000  # characters of a result. No prompt shows more of it


class AgentSettings(WaySettings):
    calls: int = Field(30, ge=1, le=1000)
    """An agent's tool calls in one attempt."""
    probes: int = Field(24, ge=0, le=1000)
    """An agent's rollouts in one attempt."""
    max_tokens: int = Field(2048, ge=64)
    """The tokens of one of an agent's calls."""
    tokens: int = Field(5_000_000, ge=1)
    """The tokens that an agent may read and write in the whole session."""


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
        if not own and self.number == 1 and (found := SessionView(task).findings()):
            self._save(AgentMessage(author=Author.RIGGER, text=f"On other tasks:\n{found}"))
        toolbox = self._toolbox(stored, game_tools)

        calls = [message for message in own if message.author is Author.DESIGNER]
        if calls and calls[-1].text == MOVED:
            return None
        if calls and calls[-1].call and calls[-1].text in (SUBMITTED, SKIPPED):
            toolbox.use(calls[-1].call)  # the run was stopped before that took effect
            return toolbox.proposal
        left = self.settings.calls - len(calls)
        while left > 0 and not toolbox.is_finished:
            left -= self._reply(toolbox, briefing, left)
        return toolbox.proposal

    def _reply(self, toolbox: Toolbox, briefing: str, left: int) -> int:
        """Ask for a reply, and make its calls in order. Return how many of the `left` it took."""
        if self._tokens_left() <= 0:
            raise ModelError("The designer has used up the session's designer.tokens. Raise that.")
        messages = store.messages.deliver(self.db, self.iteration)
        tools = list(toolbox.tools())
        try:
            reply = self._ask(briefing, messages, tools, _withheld(tools, messages, left == 1))
        except ModelError as error:
            if _failures_in_a_row(messages) >= PATIENCE - 1:
                raise
            said = f"Your last reply failed: {error}"
            self._save(AgentMessage(author=Author.DESIGNER, text=said))
            return 1
        first = Action(**json.loads(reply.text))
        self._call(toolbox, first, left - 1, thought=reply.thought, said=reply.said)
        made = 1
        for call in reply.further_calls:
            is_allowed = left - made > 1 or (left - made == 1 and call.name in ENDING)
            if toolbox.is_finished or not is_allowed:
                break
            made += 1
            self._call(toolbox, call, left - made)
        return made

    def _call(
        self, toolbox: Toolbox, call: Action, left: int, thought: str = "", said: str = ""
    ) -> None:
        """Make one call, and store it with its result. `left` more may follow."""
        result = toolbox.use(call)[:STORED]
        toolbox.remember(call)
        if left and not toolbox.is_finished:
            budgets = f"{counted(left, 'call')}, {counted(toolbox.probes, 'rollout')}"
            result += f"\n(Left: {budgets}, {max(0, self._tokens_left()):,} tokens.)"
            if left == 1:
                result += " The last call must end the attempt."
        message = AgentMessage(
            author=Author.DESIGNER,
            text=result,
            call=call,
            thought=thought,
            said=said,
            draft=toolbox.draft.hash,
        )
        with self.db.transaction():
            store.stacks.save(self.db, toolbox.draft)
            self._save(message)
            if toolbox.diagnosis:
                store.designer.save_diagnosis(self.db, self.iteration, toolbox.diagnosis)

    @property
    def _context(self) -> int:
        return min(self.designer.settings.context, self.designer.model.context)

    def _tokens_left(self) -> int:
        return self.settings.tokens - store.designer.tokens(self.db)

    def _toolbox(self, stored: list[AgentMessage], game_tools: list[Tool]) -> Toolbox:
        """Return the toolbox as the stored conversation has left it."""
        drafts = [message.draft for message in stored if message.draft]
        probed = len(store.episodes.probes(self.db, self.iteration))
        toolbox = Toolbox(
            request=self.request,
            draft=store.stacks.load(self.db, drafts[-1]) if drafts else self.task.base,
            probes=self.settings.probes * self.number - probed,
            game_tools=game_tools,
            sees_session=self._context >= ROOMY,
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
            episodes=evidence.listing(episodes),
            findings=list(map(evidence.cited, self.task.findings)),
            episode=evidence.transcript(episodes[number], f"Episode {number}"),
            settings=self.settings,
            attempts=counted(self.task.iteration.max_attempts, "proposal"),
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
            lines.append(self._telling(played))
        lines.append("Your draft is as you left it.")
        return "\n".join(lines)[:STORED]

    def _telling(self, played: list[EpisodeSummary]) -> str:
        """Return a seed's placebo and antidote episodes, which differ if any do, or else a loss."""
        hinted = [own for own in played if own.purpose in (Purpose.PLACEBO, Purpose.ANTIDOTE)]
        pairs = [own for own in grouped(hinted, lambda own: own.seed).values() if len(own) == 2]
        if not pairs:
            shown = min(played, key=lambda episode: episode.outcome == "won")
            return evidence.transcript(
                store.episodes.load(self.db, shown.id), f"Episode {shown.id}"
            )
        pair = max(
            pairs, key=lambda own: (own[0].outcome != own[1].outcome, own[0].outcome != "won")
        )
        return evidence.side_by_side(
            {
                f"episode {own.id}, with the {own.purpose}": store.episodes.load(self.db, own.id)
                for own in pair
            }
        )

    def _warn_of_trimming(self, context: int) -> None:
        said = (
            f"The designer's conversation has outgrown its context of {context:,} tokens, so it "
            "does not see all of its evidence. Raise designer.context, or the server's own."
        )
        store.overview.warn(self.db, meta.OF_DESIGNER, [said])

    def _ask(
        self, briefing: str, messages: list[AgentMessage], tools: list[Tool], withheld: set[str]
    ) -> Reply:
        settings = self.designer.settings
        model = self.designer.model
        context = self._context
        written = min(self.settings.max_tokens, context // 4)
        longest = context - settings.think - written
        instructions = render(PROMPTS, "agent", criterion=self.request.criterion)
        turn = _turn(instructions, briefing, messages, tools)
        form: prompt.Form = "tools" if model.calls_tools else "chat"

        def ask(less: int) -> Reply:
            built = prompt.build(turn, (), form, longest - less, model.count)
            if built.trimmed:
                self._warn_of_trimming(context)
            request = Request(
                built.prompt,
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
        return {tool.name for tool in tools} - set(ENDING)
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
            thoughts.append(Earlier(thought=message.thought, said=message.said))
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
