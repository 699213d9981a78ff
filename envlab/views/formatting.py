"""Iterations and review cards in words."""

from envlab.core.text import counted
from envlab.rigger.editing import as_text
from envlab.store import Arm, Candidate, Card, Closure, Diagnosis, Iteration, Phase
from envlab.store.candidates import MISTAKE
from envlab.store.cards import Stages


def state(iteration: Iteration) -> str:
    """Say in a few words where an iteration stands."""
    if iteration.error:
        return "stopped by an error"
    if iteration.approved and iteration.phase is Phase.DONE:
        return "approved"
    if iteration.phase is not Phase.DONE or (iteration.control and not iteration.closed):
        return iteration.phase
    return iteration.closed or "no candidate was kept"


def progress(iteration: Iteration, diagnosis: Diagnosis | None, candidates: list[Candidate]) -> str:
    """Say what the phase that has just ended found."""
    if diagnosis and candidates and candidates[-1].strategy == MISTAKE:
        said = f"{spaced(diagnosis.weakness)}. {candidates[-1].detail}"
    elif candidates:
        last = candidates[-1]
        said = f"attempt {last.attempt}: {last.detail or f'proposes {last.body}'}"
    elif diagnosis:
        said = f"{diagnosis.weakness}: {diagnosis.text or diagnosis.fact}"
    elif iteration.closed in (Closure.WON, Closure.NO_TEACHER):
        return iteration.closed
    else:
        said = f"as it stands: {spaced(str(iteration.baseline))}"
    return f"{said} [{state(iteration)}]" if iteration.phase is Phase.DONE else said


def spaced(name: str) -> str:
    """Return a verdict's or a weakness's name with spaces for its underscores."""
    return name.replace("_", " ")


def proof(card: Card) -> str:
    """Say whether a candidate is known to be solvable, and by which actions."""
    if not card.report.proof:
        return "unknown: no winning list of actions has been found"
    return "yes, by: " + "; ".join(str(action)[:80] for action in card.report.proof.actions)


def stage_counts(stages: Stages, control: Arm | None = None) -> dict[str, str]:
    """Say, under a label each, how many Stages a weakness has and what they teach."""
    lengths = " to ".join(dict.fromkeys(map(str, (stages.shortest, stages.longest))))
    player = "a random walk" if control else "the policy"
    return {
        "Change": f"{counted(len(stages.candidates), 'Stage')} of length {lengths}, each cut from "
        f"an episode of {player}. The teacher has won from each.",
        "Labels": f"{counted(stages.labels, 'state')}; in {stages.corrections} the teacher "
        f"corrects {player}.",
    }


def card_text(card: Card) -> str:
    """Return a review card as plain lines."""
    if card.stages and card.diagnosis:
        return _stages_text(card.stages, card.diagnosis)
    lines = [
        f"Candidate {card.id} for {card.task}: {card.body}",
        f"Weakness: {card.diagnosis.fact} {card.diagnosis.text}" if card.diagnosis else "",
        as_text(card.body.components[-1])[1].rstrip(),
        f"Why: {card.rationale}",
        f"Before: {card.before}. After: {card.rate}.",
        f"Solvable: {proof(card)}",
        *(f"Warning: {warning.message}" for warning in card.report.warnings),
        f"Verdict: {card.verdict}. {card.detail}",
    ]
    return "\n".join(filter(None, lines))


def _stages_text(stages: Stages, diagnosis: Diagnosis) -> str:
    share = f"{len(stages.candidates)} of {stages.observed} tasks"
    lines = [f"Weakness: {spaced(diagnosis.weakness)}, in {share}. {diagnosis.fact}"]
    lines += [f"{label}: {text}" for label, text in stage_counts(stages).items()]
    lines += [
        f"Episode {one.episode}, step {one.step}: {one.action[:80]}; the teacher: {one.label[:80]}"
        for one in stages.samples
    ]
    return "\n".join(lines)
