"""A language model as the designer. Code frames each question, so that a small one can answer."""

import json

from envlab.core.rate import Rate
from envlab.harness.game import Episode
from envlab.llm.messages import record
from envlab.llm.model import ModelSettings
from envlab.loop.designer_model import DesignerModel
from envlab.loop.hints import MAX_HINT
from envlab.loop.proposer import CITED, Proposer
from envlab.loop.task_run import Evidence, TaskRun
from envlab.proposers._request import DesignRequest
from envlab.proposers.model.conversation import Conversation, prompt
from envlab.proposers.model.ways import WAYS, FramedSettings, Writer
from envlab.scoring.weaknesses import clearest_loss, shortest_win
from envlab.store import Diagnosis
from envlab.store.candidates import Proposal
from envlab.store.designer import Cite

EVIDENCE = 0.5  # of the context; the rest is for the questions that follow
SENTENCE = 40  # tokens
# Ever shorter forms of an episode: the tokens of an observation, and the first steps to show.
ABRIDGEMENTS = ((200, 99), (60, 99), (24, 12), (12, 4), (8, 2), (4, 1))


class Framed(Proposer):
    table = "designer"
    Settings = FramedSettings
    settings: FramedSettings
    reads_weakness = True
    tokens = 2_500

    def roles(self) -> list[ModelSettings]:
        return [self.experiment.designer]

    def diagnose(self, task: TaskRun, evidence: Evidence) -> Diagnosis:
        chat = _conversation(task, attempt=task.iteration.attempts)
        findings = {finding.weakness: finding for finding in task.findings}
        cites = {_named(cite): cite for finding in task.findings for cite in finding.cites}
        answers = [
            record(weakness={"const": name}, see={"enum": list(map(_named, finding.cites))})
            for name, finding in findings.items()
        ]
        answer = json.loads(chat.ask(self._evidence(task, chat), schema={"anyOf": answers}))
        finding = findings[answer["weakness"]]
        cited = cites[answer["see"]]

        episode, step = cited
        action = chat.clip(str(task.episodes[episode].steps[step - 1].sent), 24)
        question = prompt("explain", finding=finding, cite=answer["see"], action=action)
        text = _sentence(chat, question, opening="The agent")
        antidote = ""
        if self.criterion.needs_antidote:
            antidote = _sentence(chat, prompt("antidote"), opening="If")[:MAX_HINT]
        others = [cite for cite in finding.cites if cite != cited]
        return Diagnosis(
            weakness=self.criterion.weakness or finding.weakness,
            text=text,
            fact=finding.fact,
            cites=(cited, *others)[:CITED],
            antidote=antidote,
        )

    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        allowed = self.settings.ways
        request = DesignRequest(task, evidence, self.criterion, allowed)
        offered = [way for way in allowed if WAYS[way].suits(request)]
        if not offered and not {"prefix", "explore"} & set(allowed):  # a rule is all that is left
            offered = [way for way in allowed if way in ("library", "python")]
        if not offered:
            return None

        chat = _conversation(task, attempt=task.iteration.attempts + 1)
        diagnosis = request.diagnosis
        chat.add(self._evidence(task, chat), f"{diagnosis.weakness}: {diagnosis.text}")
        offers = {way: WAYS[way].offer for way in offered}
        way = chat.ask(prompt("plan", request=request, offers=offers), choices=tuple(offered))
        variants, first = WAYS[way].write(Writer(request, chat, self.settings))
        question = prompt("why", component=variants[first].components[-1])
        rationale = _sentence(chat, question, opening="This helps because")
        return Proposal(variants, rationale, first=first, way=way)

    def _evidence(self, task: TaskRun, chat: Conversation) -> str:
        """Return the facts, the shortest win and the clearest loss, cut down until they fit."""
        episodes = task.episodes
        chosen = [n for n in (shortest_win(episodes), clearest_loss(episodes, task.findings)) if n]
        cites = {cite for finding in task.findings for cite in finding.cites}
        room = int(chat.room * EVIDENCE)
        fixed = {
            "task": task,
            "criterion": self.criterion,
            "instructions": chat.clip(
                task.benchmarks.about(task.base.benchmark).instructions, room // 8
            ),
            "first": chat.clip(episodes[chosen[0]].start.shown.text, room // 6),
            "rate": Rate.of(episode.outcome for episode in episodes.values()),
        }
        for width, first_steps in ABRIDGEMENTS:
            shown = {}
            for number in chosen:
                cited = {step for episode, step in cites if episode == number}
                steps = cited | set(range(1, first_steps + 1))
                shown[number] = _abridged(episodes[number], steps, width, chat)
            text = prompt("evidence", shown=shown, **fixed)
            if chat.model.count(text) <= room:
                break
        return chat.clip(text, room)


def _conversation(task: TaskRun, attempt: int) -> Conversation:
    designer = DesignerModel(task.bench, task.iteration.id, attempt)
    return Conversation(designer.model, designer.settings, task.seed, designer.complete)


def _abridged(
    episode: Episode, steps: set[int], width: int, chat: Conversation
) -> list[tuple[int, str, str]]:
    """Return the number, the action and the observation of these steps, each on one short line."""
    lines = []
    for number, step in enumerate(episode.steps, 1):
        if number in steps:
            action = chat.clip(str(step.sent), width + 8)
            observation = chat.clip(" ".join(step.shown.text.split()), width)
            lines.append((number, action, observation))
    return lines


def _sentence(chat: Conversation, question: str, opening: str) -> str:
    """Ask for a sentence. An answer that was cut off ends at its last full stop, if it has one."""
    text = chat.ask(question, SENTENCE, opening=opening, stop="\n").strip()
    if text.endswith("."):
        return text
    whole, stop, _ = text.rpartition(". ")
    return f"{whole}." if stop else f"{text}…"


def _named(cite: Cite) -> str:
    episode, step = cite
    return f"episode {episode} step {step}"
