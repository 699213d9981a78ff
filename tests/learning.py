"""Stand-ins for the parts of learning that need a model."""

import json
import random
import re
import zlib
from pathlib import Path

import numpy as np

from envlab.loop.review import auto
from envlab.scoring.results import comparison
from envlab.service.scheduler import Scheduler
from envlab.service.status import Pace
from tests.support import do, lake_session, skater


class Words:
    """An embedder to which two texts are as alike as their words."""

    def embed(self, text):
        vector = np.full(256, 1e-6, np.float32)
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % 256] += 1
        return vector / np.linalg.norm(vector)

    def close(self):
        pass


def pupil(turn):
    """Skates, and with a skill in hand does not slip."""
    safe = [w for w in ("down", "right") if re.search(f"{w}: (ice|goal)", turn.observation)]
    if turn.skills and safe:
        return do(random.Random(turn.seed).choice(safe))[0]
    return skater(turn)


def learning_session(*changes, policy=pupil, path="lake.duckdb"):
    Path("words.gguf").write_bytes(b"GGUF")
    small = "skills.embedder=words.gguf", "eval.limit=6", "eval.seeds=1"
    session = lake_session(*small, *changes, policy=policy, path=path)
    session.models.provide_embedder(session.recipe.skills.embedder, Words())
    return session


def evolve(session, rounds=1):
    scheduler = Scheduler(session, Pace.RUN)
    scheduler.evolve(rounds)
    scheduler.finish(auto, lambda iteration: None)
    return comparison(session.db)


def planted(*arms, named="Planted"):
    """The changes that make a recipe's learner one that teaches only these arms."""
    file = Path(__file__).with_name("planted_learner.py")
    return f"learn.by={file}:{named}", f"learn.options.arms={json.dumps(arms)}"


def lessons_of(session):
    return session.parts.learners[0].lessons


def gap(found, arm, against):
    return next(g for g in found.differences if (g.arm, g.against) == (arm, against))
