"""A capable model as the designer: it has tools and a budget, and its conversation is stored."""

from envlab.llm.model import ModelSettings
from envlab.loop.proposer import Proposer
from envlab.loop.task_run import Evidence, TaskRun
from envlab.proposers._request import DesignRequest
from envlab.proposers.agent.attempt import AgentSettings, Attempt
from envlab.store.candidates import Proposal

LEAST_CONTEXT = 4096


class Agent(Proposer):
    """Code names the first weakness. A proposal then comes with the agent's own."""

    table = "designer"
    Settings = AgentSettings
    settings: AgentSettings
    reads_weakness = True
    listens = True
    tokens = 30_000
    server_context = 131_072

    def roles(self) -> list[ModelSettings]:
        return [self.experiment.designer]

    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        request = DesignRequest(task, evidence, self.criterion, self.settings.ways)
        return Attempt(request, self.settings).run()

    def check_recipe(self) -> None:
        super().check_recipe()
        if self.experiment.designer.context < LEAST_CONTEXT:
            raise ValueError(f"an agent needs a designer.context of {LEAST_CONTEXT} at least")
