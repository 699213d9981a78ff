"""Makes the policy that has some knowledge: a model or a function, with a LoRA or skills."""

from collections.abc import Collection
from functools import lru_cache, partial

from envlab.llm import files
from envlab.llm.models import Models
from envlab.rollout.bank import Bank, SkillPolicy
from envlab.rollout.examples import Examples
from envlab.rollout.hinted import HintedPolicy
from envlab.rollout.policy import ModelPolicy, PolicySettings
from envlab.rollout.turn import Policy
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Knowledge

SKILLS_SHARE = 0.4  # of the context, at most


class Policies:
    """`function` acts in place of the model. Worked examples avoid the `rigged` tasks."""

    def __init__(
        self,
        settings: PolicySettings,
        embedder: str,
        models: Models,
        benchmarks: Benchmarks,
        rigged: Collection[str],
        function: Policy | None,
    ) -> None:
        self.settings = settings
        self.embedder = embedder
        self.models = models
        self.examples = Examples(benchmarks, settings.examples, rigged)
        self.function = function
        self.knowing = lru_cache(32)(self._make)

    def example_tasks(self, benchmark: str, task: str) -> list[str]:
        """Return the tasks whose solutions a task's prompt shows."""
        return [] if self.function else self.examples.tasks(benchmark, task)

    def _make(self, knowledge: Knowledge) -> Policy:
        policy: Policy
        if self.function:
            policy = self.function
        else:
            weights = {"model": knowledge.unquantised, "lora": knowledge.lora}
            settings = self.settings.model_copy(update={k: v for k, v in weights.items() if v})
            if knowledge.unconstrained:
                settings = settings.model_copy(update={"constrained": False})
            policy = ModelPolicy(settings, self.models, self.examples, bool(knowledge.unquantised))
        policy = HintedPolicy(policy, knowledge.hint) if knowledge.hint else policy
        if not knowledge.skills:
            return policy
        room = int(SKILLS_SHARE * (self.settings.context - self.settings.think))
        bank = Bank(knowledge, partial(self.models.embed, self.embedder), self._count, room)
        return SkillPolicy(policy, bank, files.digest(files.locate(self.embedder)))

    def _count(self, text: str) -> int:
        return len(text) // 4 if self.function else self.models.get(self.settings).count(text)
