"""How many of a stack's losses are due to its own random choices, found with no model."""

import ast
from collections.abc import Sequence

from envlab.core.records import Action
from envlab.harness.game import Episode, deterministic, labels
from envlab.harness.outline import parse
from envlab.harness.stack import Contract, Stack
from envlab.rigger.probes import Prober, changes_of
from envlab.store import Chance


def is_random(contract: Contract) -> bool:
    """Return whether a Contract imports `random`, the sandbox's only source of chance."""
    nodes = list(ast.walk(parse(contract.source, contract.name)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [one.name for node in nodes if isinstance(node, ast.Import) for one in node.names]
    return "random" in modules


def random_layers(stack: Stack) -> set[str]:
    """Return the labels of the Contracts that act at random."""
    return {label for label, c in labels(stack) if isinstance(c, Contract) and is_random(c)}


def chance(prober: Prober, losses: Sequence[Episode], wins: Sequence[Sequence[Action]]) -> Chance:
    """A loss may be chance if a random Contract acted in it, and is if `wins` lose its seed too."""
    layers = random_layers(prober.stack)
    struck = [e for e in losses if any(change.layer in layers for _, change in changes_of(e))]
    replayed = struck if wins and deterministic(prober.stack, prober.source) else []
    hopeless = [e for e in replayed if not any(prober.wins(win, e.seed) for win in wins)]
    return Chance(len(losses), len(hopeless), len(struck))
