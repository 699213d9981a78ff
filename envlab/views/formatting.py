"""Iterations and review cards in words."""

from envlab.core.errors import ComponentError
from envlab.core.remaining import remaining
from envlab.core.text import counted
from envlab.harness.outline import outline
from envlab.harness.stack import Chain, Component, Contract, Stack, Stage
from envlab.store import Arm, Candidate, Card, Closure, Diagnosis, Iteration, Phase
from envlab.store.cards import MistakeSample, Stages
from envlab.store.iterations import RoundProgress
from envlab.views import card_episodes


def state(iteration: Iteration) -> str:
    """Say in a few words where an iteration stands."""
    if iteration.error:
        return "stopped by an error"
    if iteration.approved and iteration.phase is Phase.DONE:
        return "approved"
    if iteration.phase is not Phase.DONE or (iteration.control and not iteration.closed):
        return iteration.phase
    return iteration.closed or ("not kept" if iteration.imported else "no candidate was kept")


def rigged(progress: RoundProgress, seconds_a_task: float | None) -> str:
    """Say how much of a round is rigged, and how long the rest should take."""
    part = f"Round {progress.round}: " if progress.round > 1 else ""
    left = remaining(progress.ready, seconds_a_task)
    return f"{part}{progress.total - progress.ready} of {progress.total} rigged ({left})"


def progress(iteration: Iteration, diagnosis: Diagnosis | None, candidates: list[Candidate]) -> str:
    """Say what the phase that has just ended found."""
    if diagnosis and candidates and candidates[-1].card and candidates[-1].detail:
        said = f"{spaced(diagnosis.weakness)}. {candidates[-1].detail}"
    elif candidates:
        last = candidates[-1]
        which = f"candidate {last.id}" if iteration.imported else f"attempt {last.attempt}"
        said = f"{which}: {last.detail or f'proposes {last.body}'}"
    elif diagnosis:
        said = f"{spaced(diagnosis.weakness)}. {diagnosis.fact}"
    elif iteration.closed in (Closure.WON, Closure.NO_TEACHER):
        return iteration.closed
    else:
        said = f"as it stands: {spaced(str(iteration.baseline))}"
    return f"{said} [{state(iteration)}]" if iteration.phase is Phase.DONE else said


def spaced(name: str) -> str:
    """Return a verdict's or a weakness's name with spaces for its underscores."""
    return name.replace("_", " ")


def with_errors(figure: object, errors: int) -> str:
    """Return a figure, with the number of episodes that errors took out of it."""
    if not errors:
        return str(figure)
    return f"{figure}, {counted(errors, 'error')}"


def won_before(card: Card) -> str:
    """Say how often the policy won a card's base."""
    return with_errors(card.before, card_episodes.errors(card.baseline))


def won_after(card: Card) -> str:
    """Say how often the policy won a card's candidate."""
    return with_errors(card.rate, card_episodes.errors(card_episodes.by_policy(card)))


def standing(candidate: Candidate) -> str:
    """Say in a word or two where a candidate stands."""
    if candidate.control:
        return f"{candidate.control} control"
    if candidate.replaced or candidate.waiting:
        return "replaced" if candidate.replaced else "waiting"
    return spaced(candidate.decision or candidate.verdict or "no verdict yet")


def effect(component: Component) -> str:
    """Say what a component does to the task."""
    if isinstance(component, Stage) and not component.actions:
        return "Starts the episode at its beginning."
    if isinstance(component, Stage):
        actions = abridged("; ".join(map(str, component.actions)), 240)
        return f"Starts the episode after {counted(len(component.actions), 'action')}: {actions}"
    if isinstance(component, Chain):
        return f"Goes on to {component.next.benchmark} {component.next.task}."
    try:
        found = outline(component, component.name)
    except ComponentError:
        return str(component)
    return f"{component}: {found.summary or 'hooks into ' + ', '.join(sorted(found.hooks))}"


def listing(stack: Stack) -> str:
    """Return every component in full, as lines that can be compared."""
    lines = []
    for component in stack.components:
        lines.append(f"# {component}")
        if isinstance(component, Stage):
            lines += [f"> {action}" for action in component.actions]
        else:
            body = component.source if isinstance(component, Contract) else listing(component.next)
            lines += body.splitlines()
    return "\n".join(lines)


def abridged(text: str, most: int) -> str:
    """Return a text on one line, without its middle if it is long. A task is often stated last."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 3]} … {text[-(2 * most // 3) :]}"


def mistake(card: Card) -> dict[str, str]:
    """Say, under a label each, what the policy did, and what it should have done."""
    sample = card.stages.samples[0] if card.stages and card.stages.samples else card.mistake
    if not sample:
        return {}
    said = {
        "It saw": abridged(sample.before, 130),
        "It did": abridged(f"{sample.action} → {sample.after}".removesuffix(" → "), 130),
    }
    if sample.label:
        said["Better"] = abridged(sample.label, 130)
    elif card.report.proof:
        actions = [*card.body.staged_actions(), *card.report.proof.actions]
        said["A win"] = abridged("; ".join(map(str, actions)), 130)
    if card.stages:
        said["Task"] = task_of(sample)
    return said


def task_of(sample: MistakeSample) -> str:
    """Name a mistake's task, and state it unless that is what the policy had just seen."""
    if sample.opening == sample.before:
        return sample.task
    return f"{sample.task}. {abridged(sample.opening, 130)}"


def situation(card: Card) -> dict[str, str]:
    """Say, under a label each, what the task is and how much of it the candidate leaves to do."""
    said = {"Task": abridged(f"{card.task}. {card.opening}", 330)}
    if card.start and any(isinstance(component, Stage) for component in card.body.components):
        said["Starts at"] = abridged(card.start, 240)
    if given := card.report.given:
        said["Gives away"] = f"{given[0]} of the solution's {counted(given[1], 'step')}"
    if card.report.random:
        said["At random"] = f"A random policy wins {card.report.random}"
    return said


def proof(card: Card) -> str:
    """Say whether a candidate is known to be solvable, and by which actions."""
    if not card.report.proof:
        return "unknown: no winning list of actions has been found"
    return "yes, by: " + "; ".join(str(action)[:80] for action in card.report.proof.actions)


def causes(card: Card) -> dict[str, str]:
    """Say, under a label each, what is known of a candidate's aim and of chance in its losses."""
    if not (card.verdict and card.verdict.from_rollouts):
        return {}
    said = {}
    if aim := card.aim:
        pairs = aim.pairs
        shown = "Shown" if card.accepted else "Not shown"
        differing = f"Only the antidote won {pairs.helped}, and only the placebo {pairs.hurt}"
        antidote_errors = card_episodes.errors(card_episodes.with_antidote(card))
        placebo_errors = card_episodes.errors(card_episodes.by_policy(card))
        said = {
            "Aim": f"{shown}. {differing}, of {pairs.n} seeds.",
            "Antidote": f"{aim.antidote} Won {with_errors(pairs.antidote, antidote_errors)}.",
            "Placebo": f"{aim.placebo} Won {with_errors(pairs.placebo, placebo_errors)}.",
        }
    has_contract = any(isinstance(component, Contract) for component in card.body.components)
    if has_contract and (chance := card.report.chance) and chance.losses:
        some = " to ".join(dict.fromkeys(map(str, (chance.least, chance.most))))
        losses = f"{chance.losses} {'loss' if chance.losses == 1 else 'losses'}"
        said["Chance"] = (
            f"Of {losses}, a Contract's random choices decided {some if chance.most else 'none'}."
        )
    return said


def stage_counts(stages: Stages, control: Arm | None = None) -> dict[str, str]:
    """Say, under a label each, where a teacher takes over and how much that teaches."""
    player = "a random walk" if control and not stages.conditions else "the policy"
    tasks = counted(len(stages.candidates), "task")
    if stages.conditions:
        change = f"{tasks} under {spaced(', '.join(stages.conditions))}. A teacher has won each."
    elif stages.longest:
        steps = counted(stages.longest, "step")
        change = f"A teacher takes over after up to {steps} of {player}, and has won {tasks} so."
    else:
        change = f"A teacher takes over from the start, and has won {tasks} so."
    return {
        "Change": change,
        "Teaches": f"{counted(stages.labels, 'step')}, of which {stages.corrections} "
        f"differ from what {player} did.",
    }


def words(card: Card) -> str:
    """Return what a candidate's author says of it, which no code has checked."""
    return f"{card.diagnosis.text if card.diagnosis else ''} {card.rationale}".strip()


def card_text(card: Card) -> str:
    """Return a review card as plain lines."""
    if card.stages and card.diagnosis:
        return _stages_text(card.stages, card.diagnosis)
    found = card.diagnosis
    lines = [
        f"Candidate {card.id} for {card.task}: {card.body}",
        *(f"{label}: {text}" for label, text in mistake(card).items()),
        f"Weakness: {spaced(found.weakness)}. {found.fact}" if found else "",
        listing(card.body),
        *(f"{label}: {text}" for label, text in situation(card).items()),
        f"Before: {won_before(card)}. After: {won_after(card)}.",
        *(f"{label}: {text}" for label, text in causes(card).items()),
        f"Solvable: {proof(card)}",
        *(f"Warning: {warning.message}" for warning in card.report.warnings),
        f"In its author's words ({card.author}): {words(card)}",
        f"Verdict: {card.verdict}. {card.detail}" if card.verdict else "No verdict yet.",
    ]
    return "\n".join(filter(None, lines))


def _stages_text(stages: Stages, diagnosis: Diagnosis) -> str:
    share = f"{len(stages.candidates)} of {stages.observed} tasks"
    lines = [f"Weakness: {spaced(diagnosis.weakness)}, in {share}. {diagnosis.fact}"]
    lines += [f"{label}: {text}" for label, text in stage_counts(stages).items()]
    for sample in stages.samples:
        place = f"Episode {sample.episode}, step {sample.step}"
        lines.append(f"{place}: {sample.action[:80]}; the teacher: {(sample.label or '')[:80]}")
    return "\n".join(lines)
