"""The pages in the order of the work, where a session's news is, and what to do next."""

from dataclasses import dataclass

from envlab.core.text import counted
from envlab.service.status import Status
from envlab.store.overview import Milestones, Summary

TABS = {
    "score": "Score",
    "rigger": "Rigger",
    "review": "Review",
    "results": "Results",
    "episodes": "Episodes",
    "session": "Session",
    "sql": "SQL",
    "skills": "Skills",
}


@dataclass(frozen=True)
class NextStep:
    page: str
    what: str
    key: str = ""  # on that page

    def said(self, current: str) -> str:
        """Say it to someone who is on the page `current`."""
        keys = [] if current == self.page else [str(list(TABS).index(self.page) + 1)]
        keys += [self.key] if self.key else []
        press = f" Press {', then '.join(keys)}." if keys else ""
        return f"Next: {self.what}.{press}"


def next_step(status: Status, summary: Summary, reached: Milestones) -> NextStep:
    """Return the first step of the path that is not done."""
    if summary.waiting:
        return NextStep(
            "review", f"approve or reject {counted(summary.waiting, 'candidate')}", "a or r"
        )
    if status.scoring:
        return NextStep("score", "wait for the score")
    if status.evaluating and (status.jobs or status.progress):
        return NextStep("results", "wait for the results")
    if status.jobs:
        return NextStep("rigger", "watch the rigger")
    if summary.failed:
        return NextStep("rigger", "read the error that has stopped a task")
    if reached.arms_scored and not summary.ready:
        return NextStep("session", "take the model" if reached.trained else "write the report", "e")
    if not summary.episodes and summary.ready:
        return NextStep("score", "score the policy", "s")
    if reached.passes and not (reached.stressed or summary.candidates):
        return NextStep("score", "see what breaks it", "x")
    if summary.ready and not reached.arms_scored:
        return NextStep("rigger", "find what to teach", "n")
    return NextStep("results", "teach, and see whether it helped", "e")


def news(status: Status, summary: Summary, reached: Milestones) -> str:
    """Return the page on which a session opens."""
    if summary.waiting:
        return "review"
    if reached.arms_scored or status.evaluating:
        return "results"
    if status.jobs or summary.candidates or summary.failed:
        return "rigger"
    return "score" if summary.iterations or not summary.episodes else "episodes"


def empty_pages(summary: Summary, reached: Milestones) -> set[str]:
    """Return the pages that have nothing to show yet."""
    holds = {
        "review": summary.candidates,
        "episodes": summary.episodes,
        "sql": summary.episodes,
        "skills": reached.skills,
    }
    return {page for page, count in holds.items() if not count}
