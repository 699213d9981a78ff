"""A language model as the designer. Code frames each question, so that a small one can answer."""

import json

from envlab.core.rate import Rate
from envlab.llm.messages import record
from envlab.rigger.designers.conversation import Conversation, DesignerModel, prompt
from envlab.rigger.designers.request import DesignRequest
from envlab.rigger.designers.strategies import STRATEGIES
from envlab.rigger.evidence import clearest_loss, shortest_win
from envlab.rigger.hints import MAX_HINT
from envlab.rollout.templates import clip
from envlab.store import Diagnosis
from envlab.store.candidates import Proposal
from envlab.store.designer import Cite

EVIDENCE = 0.5  # of the context; the rest is for the questions that follow
SENTENCE = 40  # tokens


class ModelDesigner:
    name = "model"

    def __init__(self, model: DesignerModel) -> None:
        self.model = model

    def diagnose(self, request: DesignRequest) -> Diagnosis:
        chat = self._converse(request.seed)
        cites = {_cite(cite): cite for finding in request.findings for cite in finding.cites}
        options = [
            record(
                weakness={"const": finding.weakness},
                see={"enum": [_cite(cite) for cite in finding.cites]},
            )
            for finding in request.findings
        ]
        named = json.loads(chat.ask(_evidence(request, chat), schema={"anyOf": options}))
        finding = next(f for f in request.findings if f.weakness == named["weakness"])
        number, step = cited = cites[named["see"]]
        action = clip(str(request.episodes[number].steps[step - 1].sent), 24, chat.model.count)
        question = prompt("explain", finding=finding, cite=named["see"], action=action)
        text = _sentence(chat, question, "The agent")
        others = [cite for cite in finding.cites if cite != cited]
        weakness = request.objective.settings.weakness or finding.weakness
        antidote = _sentence(chat, prompt("antidote"), "If") if request.objective.aimed else ""
        return Diagnosis(weakness, text, finding.fact, (cited, *others[:2]), antidote[:MAX_HINT])

    def write(self, request: DesignRequest) -> Proposal | None:
        assert request.diagnosis
        chat = self._converse(request.seed)
        allowed = chat.settings.ways
        offered = [way for way in allowed if STRATEGIES[way].suits(request)]
        if not offered and not {"prefix", "explore"} & set(allowed):  # a rule is all that is left
            offered = [way for way in allowed if way in ("library", "python")]
        if not offered:
            return None
        chat.add(
            _evidence(request, chat), f"{request.diagnosis.weakness}: {request.diagnosis.text}"
        )
        question = prompt(
            "plan", request=request, offers={way: STRATEGIES[way].offer for way in offered}
        )
        way = chat.ask(question, choices=tuple(offered))
        variants, first = STRATEGIES[way].write(request, chat)
        question = prompt("why", component=variants[first].components[-1])
        return Proposal(way, variants, first, _sentence(chat, question, "This helps because"))

    def _converse(self, seed: int) -> Conversation:
        return Conversation(self.model.model, self.model.settings, seed, self.model.complete)


def _evidence(request: DesignRequest, chat: Conversation) -> str:
    """Return the facts, the shortest win and the clearest loss, cut down until they fit."""
    count, episodes = chat.model.count, request.episodes
    chosen = [n for n in (shortest_win(episodes), clearest_loss(episodes, request.findings)) if n]
    cited = {cite for finding in request.findings for cite in finding.cites}
    room = int(chat.room * EVIDENCE)
    instructions = clip(request.source.about(request.base.benchmark).instructions, room // 8, count)
    first = clip(episodes[chosen[0]].start.shown.text, room // 6, count)
    task = {"instructions": instructions, "first": first}
    rate = Rate.of(episode.outcome for episode in episodes.values())
    for width, around in ((200, 99), (60, 99), (24, 12), (12, 4), (8, 2), (4, 1)):
        shown = {
            number: [
                (n, clip(str(s.sent), width + 8, count), clip(_line(s.shown.text), width, count))
                for n, s in enumerate(episodes[number].steps, 1)
                if n <= around or (number, n) in cited
            ]
            for number in chosen
        }
        text = prompt("evidence", request=request, rate=rate, shown=shown, **task)
        if count(text) <= room:
            break
    return clip(text, room, count)


def _sentence(chat: Conversation, question: str, opening: str) -> str:
    text = chat.ask(question, SENTENCE, opening=opening, stop="\n").strip()
    whole, stop, _ = text.rpartition(". ")
    return text if text.endswith(".") else whole + "." if stop else text + "…"


def _cite(cite: Cite) -> str:
    return "episode {} step {}".format(*cite)


def _line(text: str) -> str:
    return " ".join(text.split())
