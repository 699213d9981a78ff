"""Notes that a model distils from a win set against a loss, or from one of the two."""

import json

from envlab.harness.game import Episode
from envlab.harness.layer import Source
from envlab.llm.messages import record
from envlab.llm.model import Model, Request
from envlab.loop.settings import DesignerSettings
from envlab.rollout.examples import as_transcript
from envlab.rollout.templates import clip, render
from envlab.store.skills import Skill

MOST = 3  # notes
TOKENS = 300  # of the reply
LENGTHS = {"title": 60, "applies": 160, "advice": 300}
NOTE = record(**{k: {"type": "string", "minLength": 4, "maxLength": n} for k, n in LENGTHS.items()})
SCHEMA = record(notes={"type": "array", "items": NOTE, "minItems": 1, "maxItems": MOST})


def request(
    episodes: list[Episode], source: Source, model: Model, settings: DesignerSettings
) -> Request:
    """Return the request for notes on these episodes."""
    room = min(settings.context, model.context) - settings.think - TOKENS - 250
    instructions = source.about(episodes[0].stack.benchmark).instructions
    texts = [clip(as_transcript(e, source), room * 2 // 5, model.count) for e in episodes]
    shown = zip(["won" if e.outcome == "won" else "lost" for e in episodes], texts, strict=True)
    values = {"instructions": clip(instructions, room // 5, model.count), "episodes": list(shown)}
    return Request(
        [
            {
                "role": "user",
                "content": render("envlab.learners.skills", "notes", most=MOST, **values),
            }
        ],
        schema=SCHEMA,
        think=settings.think,
        max_tokens=TOKENS,
        temperature=settings.temperature,
        truncation=settings.truncation,
        seed=episodes[0].seed,
    )


def read(reply: str) -> list[Skill]:
    """Return the notes in the model's reply."""
    notes = [{k: text.strip() for k, text in note.items()} for note in json.loads(reply)["notes"]]
    return [
        Skill("note", note["title"], note["applies"], note["advice"])
        for note in notes
        if note["applies"] and note["advice"]
    ]
