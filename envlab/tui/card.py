"""The review card: all that a decision needs, the most important first."""

from rich.console import Group, RenderableType
from rich.text import Text

from envlab.core.rate import Rate
from envlab.service.messages import Draw
from envlab.store import Card, EpisodeSummary
from envlab.store.cards import MistakeSample
from envlab.tui import draw
from envlab.views import card_episodes, formatting


def top(card: Card, validating: bool) -> RenderableType:
    """Draw the mistake, the verdict and the decision, and then what code has found of the stack."""
    pending = "Being validated…" if validating else "None yet. Press m to validate it."
    verdict = draw.marked(card.verdict) if card.verdict else draw.hint(pending)
    detail = "Proved by replay." if card.stages else card.verdict and card.detail
    rows = draw.labelled(formatting.mistake(card))
    rows.append(("Verdict", Text.assemble(verdict, " ", draw.plain(detail or ""))))
    if card.replaced:
        rows.append(("Edited", draw.plain(f"It is {card.reason}. Press u to bring it back.")))
    elif card.decision:
        override = " (an override)" if card.override else ""
        note = f"{override}: {card.reason}" if card.reason else override
        rows.append(("Decision", draw.marked(card.decision) + draw.plain(note)))
    if card.author == "person":
        rows.append(("Yours", draw.plain(card.rationale)))
    if found := card.diagnosis:
        name = draw.plain(f"{formatting.spaced(found.weakness)}. ", "bold")
        rows.append(("Weakness", Text.assemble(name, draw.plain(found.fact))))
    if stages := card.stages:
        rows.append(("Tasks", draw.gauge(Rate(len(stages.candidates), stages.observed))))
        rows += draw.labelled(formatting.stage_counts(stages, card.control))
    else:
        change = "\n".join(map(formatting.effect, card.body.components))
        rows.append(("Change", draw.plain(change)))
        rows.append(("Before", _rate(card.before, card.baseline)))
        rows.append(("After", _rate(card.rate, card_episodes.by_policy(card))))
        rows += draw.labelled(formatting.situation(card) | formatting.causes(card))
    rows += [("Warning", draw.plain(f"! {w.message}", "bold")) for w in card.report.warnings]
    return draw.pairs(*rows)


def scene(card: Card) -> Draw | None:
    """Ask for the stack's map, with its losses, or until it is played with those of its base."""
    played = card_episodes.by_policy(card) or card.baseline
    return None if card.stages else Draw(episodes=[e.id for e in played], stack=card.stack)


def cites(card: Card) -> list[tuple[Text, int, int]]:
    """Return a label, an episode and a step: those that show the weakness, a win and a loss."""
    cited = card.diagnosis.cites if card.diagnosis else ()
    if card.stages:
        cited = tuple((sample.episode, sample.step) for sample in card.stages.samples)
    found = [(Text(f"↳ the weakness: episode {e}, step {n}"), e, n) for e, n in cited]
    players = {
        "with the change": card_episodes.by_policy(card),
        "with the antidote": card_episodes.with_antidote(card),
        "the teacher": card_episodes.by_teacher(card),
    }
    for player, episodes in players.items():
        for episode in _win_and_loss(episodes):
            label = f"↳ {player}: episode {episode.id}, {episode.outcome}"
            found.append((Text(label), episode.id, 0))
    return found


def rest(card: Card, dark: bool) -> RenderableType:
    """Draw the components, their history, and what the checks found."""
    if card.stages:
        return Group(Text(), *map(_sample, card.stages.samples[1:]))
    parts = [draw.section("In full", draw.components(card.body, dark))]
    if card.previous:
        changed = draw.diff(formatting.listing(card.previous), formatting.listing(card.body), dark)
        parts.append(draw.section("Since the last revision", changed))
    if len(card.trials) > 1:
        said = [(t.verdict, draw.plain(f" {t.rate}: {t.body.components[-1]}")) for t in card.trials]
        tried = [Text.assemble(draw.marked(verdict), text) for verdict, text in said]
        parts.append(draw.section("Strengths tried", *tried))
    fired = [f"{hook} ×{times}" for hook, times in sorted(card.fired.items())]
    firsts = [f"episode {e} from step {n} ({layer})" for e, n, layer in card.report.bites if n]
    played = card.policy_cost
    written = card.designer_cost
    facts = {
        "Hooks": f"{'; '.join(fired)} in {card.rollouts} rollouts" if fired else "none fired",
        "Would change": "; ".join(firsts),
        "Solvable": formatting.proof(card),
        "Cost": f"{played.n} rollouts, {played.tokens:,} tokens; "
        f"{written.n} designer calls, {written.seconds:.0f} s"
        + (f"; {card.probes} probes on this task" if card.probes else ""),
        "Designer": f"{card.author}: {formatting.words(card)}" * (card.author != "person"),
    }
    return Group(Text(), *parts, draw.pairs(*draw.labelled({k: v for k, v in facts.items() if v})))


def _win_and_loss(episodes: list[EpisodeSummary]) -> list[EpisodeSummary]:
    """Return the first that was won and the first that was not, where there are such."""
    return list({episode.outcome == "won": episode for episode in reversed(episodes)}.values())


def _rate(rate: Rate, episodes: list[EpisodeSummary]) -> Text:
    gauge = formatting.with_errors(draw.gauge(rate), card_episodes.errors(episodes))
    return Text(f"{gauge} ") + draw.strip([episode.outcome for episode in episodes], 12)


def _sample(sample: MistakeSample) -> RenderableType:
    facts = {
        "Task": formatting.task_of(sample),
        "It saw": formatting.abridged(sample.before, 300),
        "It did": sample.action,
        "Better": sample.label or "",
    }
    rows = ((label, draw.line(text, 300)) for label, text in facts.items())
    return draw.section(f"Episode {sample.episode}, step {sample.step}", draw.pairs(*rows))
