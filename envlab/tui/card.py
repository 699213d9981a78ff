"""The review card: all that a decision needs, the most telling first."""

from rich.console import Group, RenderableType
from rich.text import Text

from envlab.harness.stack import Stack
from envlab.lab import words
from envlab.store import Row
from envlab.tui import draw


def top(card: Row) -> RenderableType:
    verdict = draw.marked(card["verdict"]) if card["verdict"] else draw.hint("being validated…")
    rows: list[tuple[RenderableType, ...]] = [
        (Text("Verdict"), Text.assemble(verdict, " ", draw.plain(card["detail"] or "")))
    ]
    if card["decision"]:
        notes = [
            " (an override)" * card["override"],
            f": {card['reason']}" if card["reason"] else "",
        ]
        rows.append((Text("Decision"), draw.marked(card["decision"]) + draw.plain("".join(notes))))
    rows += [
        (Text("Change"), draw.plain(Stack.model_validate(card["body"]))),
        (Text("Before"), draw.gauge(card["before"]["wins"], card["before"]["n"])),
        (Text("After"), draw.gauge(card["wins"], card["rollouts"])),
        *(
            (Text("Warning"), draw.plain(f"! {w['message']}", "bold"))
            for w in card["report"].get("warnings", [])
        ),
    ]
    if found := card["diagnosis"]:
        name = draw.plain(f"{found['weakness'].replace('_', ' ')}. ", "bold")
        rows.append(
            (Text("Weakness"), Text.assemble(name, draw.plain(f"{found['fact']} {found['text']}")))
        )
    return draw.pairs(*rows)


def cites(card: Row) -> list[tuple[Text, int, int]]:
    """The steps that show the weakness, then a win and another episode with the change."""
    cited = card["diagnosis"]["cites"] if card["diagnosis"] else []
    found = [(Text(f"↳ the weakness: episode {e}, step {n}"), e, n) for e, n in cited]
    for episode in {e["outcome"] == "won": e for e in reversed(card["episodes"])}.values():
        number, outcome = episode["id"], episode["outcome"]
        found.append((Text(f"↳ with the change: episode {number}, {outcome}"), number, 0))
    return found


def rest(card: Row, dark: bool) -> RenderableType:
    stack, why = Stack.model_validate(card["body"]), f"{card['author']}: {card['rationale']}"
    parts = [draw.section("Component", draw.components(stack, dark), draw.hint(why))]
    if card["previous"]:
        before = draw.listing(Stack.model_validate(card["previous"]))
        parts.append(
            draw.section("Since the last revision", draw.diff(before, draw.listing(stack), dark))
        )
    if len(card["trials"]) > 1:
        tried = [
            Text.assemble(
                draw.marked(trial["verdict"]),
                draw.plain(
                    f" {words.rate(trial)}: {Stack.model_validate(trial['body']).components[-1]}"
                ),
            )
            for trial in card["trials"]
        ]
        parts.append(draw.section("Strengths tried", *tried))
    fired = [f"{hook} ×{times}" for hook, times in sorted(card["fired"].items())]
    bites = [f"episode {e}, step {n} ({layer})" for e, n, layer in card["report"].get("bites", [])]
    facts = {
        "Hooks": f"{'; '.join(fired)} in {card['rollouts']} rollouts" if fired else "none fired",
        "First bite": "; ".join(bites) or "none in the recorded episodes",
        "Solvable": words.proof(card),
        "Cost": words.cost(card),
        "Task": card["task"],
    }
    return Group(Text(), *parts, draw.pairs(*((Text(k), draw.plain(v)) for k, v in facts.items())))
