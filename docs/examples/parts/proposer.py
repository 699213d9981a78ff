"""A proposer that starts the policy shortly before the end of one of its own lost episodes."""

from envlab import Evidence, Proposal, Proposer, Settings, Stage, TaskRun


class SecondChanceSettings(Settings):
    back: int = 1  # steps before the end


class SecondChance(Proposer):
    Settings = SecondChanceSettings

    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        for number, episode in task.episodes.items():
            played = [step.sent for step in episode.steps if not step.refused]
            kept = played[: -self.settings.back]
            if episode.outcome == "won" or not kept:
                continue
            stack = task.base.wrap(Stage(actions=kept, origin="episode"))
            if stack.hash not in task.tested:
                return Proposal([stack], f"Starts where episode {number} was about to be lost.")
        return None
