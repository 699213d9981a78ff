"""A language model as the designer. Code frames each question, so that a small one can answer."""

import json
from collections.abc import Callable

from envlab.core.rate import Rate
from envlab.llm.model import record
from envlab.rigger.case import Case, Diagnosis, Proposal
from envlab.rigger.evidence import Cite, shortest_win, telling_loss
from envlab.rigger.talk import Talk, prompt
from envlab.rigger.ways import WAYS
from envlab.rollout.templates import clip

EVIDENCE = 0.5  # of the context; the rest is for the questions that follow
SENTENCE = 40  # tokens


class ModelDesigner:
    name = "model"

    def __init__(self, talk: Callable[[int], Talk]) -> None:
        self.talk = talk

    def diagnose(self, case: Case) -> Diagnosis:
        talk = self.talk(case.seed)
        cites = {_cite(cite): cite for finding in case.findings for cite in finding.cites}
        options = [
            record(
                weakness={"const": finding.weakness},
                see={"enum": [_cite(cite) for cite in finding.cites]},
            )
            for finding in case.findings
        ]
        named = json.loads(talk.ask(evidence(case, talk), schema={"anyOf": options}))
        finding = next(f for f in case.findings if f.weakness == named["weakness"])
        number, step = cited = cites[named["see"]]
        action = clip(str(case.episodes[number].steps[step - 1].sent), 24, talk.model.count)
        question = prompt("explain", finding=finding, cite=named["see"], action=action)
        text = _sentence(talk, question, "The agent")
        others = [cite for cite in finding.cites if cite != cited]
        weakness = case.objective.settings.weakness or finding.weakness
        return Diagnosis(weakness, text, finding.fact, [cited, *others[:2]])

    def write(self, case: Case) -> Proposal | None:
        assert case.diagnosis
        talk = self.talk(case.seed)
        allowed = talk.settings.ways
        offered = [way for way in allowed if WAYS[way].suits(case)]  # those that push the right way
        if not offered and not {"prefix", "explore"} & set(allowed):  # a rule is all that is left
            offered = [way for way in allowed if way in ("library", "python")]
        if not offered:
            return None
        talk.say(evidence(case, talk), f"{case.diagnosis.weakness}: {case.diagnosis.text}")
        question = prompt("plan", case=case, offers={way: WAYS[way].offer for way in offered})
        way = talk.ask(question, choices=tuple(offered))
        ladder, first = WAYS[way].write(case, talk)
        question = prompt("why", component=ladder[first].components[-1])
        return Proposal(way, ladder, first, _sentence(talk, question, "This helps because"))


def evidence(case: Case, talk: Talk) -> str:
    """The facts, the shortest win and a telling loss, cut down until they fit."""
    count, episodes = talk.model.count, case.episodes
    chosen = [n for n in (shortest_win(episodes), telling_loss(episodes, case.findings)) if n]
    cited = {cite for finding in case.findings for cite in finding.cites}
    room = int(talk.room * EVIDENCE)
    for width, around in ((200, 99), (60, 99), (24, 12), (12, 4), (8, 2), (4, 1)):
        shown = {
            number: [
                (
                    n,
                    clip(str(step.sent), width + 8, count),
                    clip(_line(step.shown.text), width, count),
                )
                for n, step in enumerate(episodes[number].steps, 1)
                if n <= around or (number, n) in cited
            ]
            for number in chosen
        }
        text = prompt(
            "evidence",
            case=case,
            instructions=clip(
                case.source.about(case.base.benchmark).instructions, room // 8, count
            ),
            first=clip(episodes[chosen[0]].start.shown.text, room // 6, count),
            rate=Rate.of(episode.outcome for episode in episodes.values()),
            shown=shown,
        )
        if count(text) <= room:
            break
    return clip(text, room, count)


def _sentence(talk: Talk, question: str, opening: str) -> str:
    text = talk.ask(question, SENTENCE, opening=opening, stop="\n").strip()
    whole, stop, _ = text.rpartition(". ")
    return text if text.endswith(".") else whole + "." if stop else text + "…"


def _cite(cite: Cite) -> str:
    return "episode {} step {}".format(*cite)


def _line(text: str) -> str:
    return " ".join(text.split())
