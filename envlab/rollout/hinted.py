"""A policy that is given one line of advice, as a skill."""

import threading
from dataclasses import replace

from envlab.core.digests import digest
from envlab.core.records import Action
from envlab.llm.reply import Reply
from envlab.rollout.turn import Policy, Turn
from envlab.store import Skill


class HintedPolicy:
    def __init__(self, policy: Policy, hint: str) -> None:
        self.policy = policy
        self.model = policy.model
        self.skill = Skill("note", "Advice", "always", hint)
        self.hash = digest(policy.hash, hint)

    @property
    def parallel(self) -> int:
        return self.policy.parallel

    def act(self, turn: Turn, cancelled: threading.Event) -> tuple[Action, Reply]:
        action, reply = self.policy.act(replace(turn, skills=(*turn.skills, self.skill)), cancelled)
        return action, replace(reply, skills=tuple(filter(None, reply.skills)))  # it has no id
