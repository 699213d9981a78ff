"""A criterion that accepts a stack which the policy both wins and loses."""

from envlab import Criterion, Ruling, Settings, Stack, TaskRun, Verdict


class MixedSettings(Settings):
    episodes: int = 8


class Mixed(Criterion):
    Settings = MixedSettings

    def __str__(self) -> str:
        return "both a win and a loss"

    def judge(self, stack: Stack, task: TaskRun) -> Ruling:
        episodes = task.play(stack, self.settings.episodes)
        wins = sum(episode.outcome == "won" for episode in episodes)
        detail = f"Won {wins} of {len(episodes)}."
        if wins == 0:
            return Ruling(Verdict.TOO_HARD, detail)
        if wins == len(episodes):
            return Ruling(Verdict.TOO_EASY, detail)
        return Ruling(Verdict.ACCEPT, detail)
