"""Finds the skills that suit a task, and hands them to a policy."""

import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, lru_cache

import numpy as np

from envlab.core.digests import digest
from envlab.core.records import Action
from envlab.llm.model import Embed, Vector
from envlab.llm.reply import Reply
from envlab.rollout.substitution import Substitution
from envlab.rollout.templates import clip
from envlab.rollout.turn import Policy, Turn
from envlab.store import Knowledge, Skill

RELEVANCE = {"cosine": 1.0, "mmr": 0.5}  # its weight, against likeness to the skills chosen so far


class Bank:
    def __init__(
        self, knowledge: Knowledge, embed: Embed, count: Callable[[str], int], room: int
    ) -> None:
        self.skills = knowledge.skills
        self.settings = knowledge.settings
        self.embed = embed
        self.count = count
        self.room = min(room, self.settings.tokens)
        self.substitution = Substitution(self.skills) if self.settings.adapt else None
        self.retrieve = lru_cache(256)(self._retrieve)

    @cached_property
    def vectors(self) -> Vector:
        return np.stack([self._vector(s.applies, s.form == "example") for s in self.skills])

    def _retrieve(self, goal: str) -> tuple[Skill, ...]:
        """Return skills, best first. Only the best is cut to fit; others are passed over."""
        room = self.room
        chosen = list[Skill]()
        for index in self._ranked(goal):
            skill = self.skills[index]
            skill = self.substitution.applied(skill, goal) if self.substitution else skill
            if not chosen:
                skill = replace(skill, text=clip(skill.text, room, self.count))
            if (cost := self.count(skill.text)) <= room:
                chosen.append(skill)
                room -= cost
        return tuple(chosen)

    def _ranked(self, goal: str) -> list[int]:
        weight = RELEVANCE[self.settings.retrieval]
        ranked = list[int]()
        examples = np.array([skill.form == "example" for skill in self.skills])
        by_form = (self.vectors @ self._vector(goal, blank) for blank in (True, False))
        relevance = np.where(examples, *by_form)
        for _ in range(min(self.settings.top, len(self.skills))):
            likeness = (self.vectors @ self.vectors[ranked].T).max(axis=1) if ranked else 0
            scores = weight * relevance - (1 - weight) * likeness
            scores[ranked] = -np.inf
            ranked.append(int(scores.argmax()))
        return ranked

    def _vector(self, text: str, blank: bool) -> Vector:
        return self.embed(self.substitution.blanked(text) if self.substitution and blank else text)


class SkillPolicy:
    """A policy that is given, throughout an episode, the skills retrieved for its task."""

    def __init__(self, policy: Policy, bank: Bank, embedder: str) -> None:
        """`embedder` is the hash of the bank's."""
        self.policy = policy
        self.bank = bank
        self.model = policy.model
        settings = bank.settings.model_dump(exclude={"embedder", "forms"})
        self.hash = digest(policy.hash, embedder, settings, list(map(asdict, bank.skills)))

    @property
    def parallel(self) -> int:
        return self.policy.parallel

    def act(self, turn: Turn, cancelled: threading.Event) -> tuple[Action, Reply]:
        return self.policy.act(replace(turn, skills=self.bank.retrieve(turn.goal)), cancelled)
