"""A session's records in words, the same on the command line and in the lab."""

from envlab.core.rate import Rate
from envlab.core.records import Action
from envlab.harness.stack import Stack
from envlab.lab.editing import as_text
from envlab.store import Row


def rate(row: Row, n: str = "n") -> str:
    return str(Rate(row["wins"], row[n]))


def state(iteration: Row) -> str:
    """Where an iteration stands, in a few words."""
    if iteration["error"]:
        return "stopped by an error"
    if iteration["phase"] != "done":
        return str(iteration["phase"])
    if iteration["approved"]:
        return "approved"
    if iteration["control"] and not iteration["closed"]:
        return "done"
    return str(iteration["closed"] or "no candidate was kept")


def news(iteration: Row, history: Row) -> str:
    """What the phase that just ended found."""
    candidates, diagnosis = history["candidates"], history["diagnosis"]
    if candidates:
        last = candidates[-1]
        said = last["detail"] or f"proposes {Stack.model_validate(last['body'])}"
        said = f"attempt {last['attempt']}: {said}"
    elif diagnosis:
        said = f"{diagnosis['weakness']}: {diagnosis['text'] or diagnosis['fact']}"
    else:
        said = f"as it stands: {str(iteration['baseline']).replace('_', ' ')}"
    return f"{said} [{state(iteration)}]" if iteration["phase"] == "done" else said


def proof(card: Row) -> str:
    if not (found := card["report"].get("proof")):
        return "unknown: no winning list of actions has been found"
    return "yes, by: " + "; ".join(str(Action(**action))[:80] for action in found["actions"])


def cost(card: Row) -> str:
    played, written = card["policy_cost"], card["designer_cost"]
    return (
        f"{played['n']} rollouts, {played['tokens']:,} tokens; "
        f"{written['n']} designer calls, {written['seconds']:.0f} s"
    )


def card_text(card: Row) -> str:
    stack, diagnosis = Stack.model_validate(card["body"]), card["diagnosis"]
    lines = [
        f"Candidate {card['id']} for {card['task']}: {stack}",
        f"Weakness: {diagnosis['fact']} {diagnosis['text']}" if diagnosis else "",
        as_text(stack.components[-1])[1].rstrip(),
        f"Why: {card['rationale']}",
        f"Before: {rate(card['before'])}. After: {rate(card, 'rollouts')}.",
        f"Solvable: {proof(card)}",
        *(f"Warning: {warning['message']}" for warning in card["report"].get("warnings", [])),
        f"Verdict: {card['verdict']}. {card['detail']}",
    ]
    return "\n".join(filter(None, lines))
