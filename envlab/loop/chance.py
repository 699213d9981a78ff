"""How many of a stack's losses are due to its own random choices, found with no model."""

import ast
from collections.abc import Sequence

from envlab.core.records import Action
from envlab.harness.game import Episode, contracts_of, deterministic
from envlab.harness.outline import parse
from envlab.harness.stack import Contract, Stack
from envlab.loop.probes import Prober, changes_of
from envlab.store import Chance


def is_random(contract: Contract) -> bool:
    """Return whether a Contract imports `random`, the sandbox's only source of chance."""
    for node in ast.walk(parse(contract.source, contract.name)):
        if isinstance(node, ast.ImportFrom) and node.module == "random":
            return True
        if isinstance(node, ast.Import) and any(alias.name == "random" for alias in node.names):
            return True
    return False


def random_layers(stack: Stack) -> set[str]:
    """Return the labels of the Contracts that act at random."""
    return {label for label, contract in contracts_of(stack).items() if is_random(contract)}


def chance(prober: Prober, losses: Sequence[Episode], wins: Sequence[Sequence[Action]]) -> Chance:
    """A loss may be chance if a random Contract acted in it, and is if `wins` lose its seed too."""
    layers = random_layers(prober.stack)
    struck = [
        loss for loss in losses if any(change.layer in layers for _, change in changes_of(loss))
    ]
    hopeless = []
    if wins and deterministic(prober.stack, prober.source):
        hopeless = [loss for loss in struck if not any(prober.wins(win, loss.seed) for win in wins)]
    return Chance(losses=len(losses), least=len(hopeless), most=len(struck))
