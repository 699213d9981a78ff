"""How much of a task a stack gives away, found with no model."""

from envlab.core.rate import Rate
from envlab.harness.game import Episode, begin, deterministic
from envlab.harness.stack import Stage
from envlab.loop.probes import Prober, at_random, solution_of
from envlab.store import Proof

MOST_WALKS = 20
FEWEST_WALKS = 5
ENOUGH_STEPS = 200  # of all walks together


def given_away(prober: Prober, proof: Proof | None) -> tuple[int, int] | None:
    """Return by how many steps the Stages shorten the known solution, and its length."""
    stack = prober.stack
    has_stage = any(isinstance(component, Stage) for component in stack.components)
    has_chain = len(list(stack.walk())) > 1
    if has_chain or not has_stage:
        return None
    solution = solution_of(stack, prober.source)
    if not solution:
        return None
    wins = [proof.actions] if proof else []
    if deterministic(stack, prober.source):  # elsewhere a further proof can take minutes
        if along_solution := prober.prove([solution]):
            wins.append(along_solution.sent)
        with begin(Episode(stack, 0), prober.source) as game:
            if by_solver := game.env.solution_from_here():
                wins.append(by_solver)
    if not wins:
        return None
    left = min(map(len, wins))
    return max(0, len(solution) - left), len(solution)


def random_wins(prober: Prober) -> Rate | None:
    """Return how often uniformly random actions win. Only a simulator is cheap enough to ask."""
    if not deterministic(prober.stack, prober.source):
        return None
    walks: list[Episode] = []
    for seed in range(MOST_WALKS):
        if seed >= FEWEST_WALKS and sum(len(walk.steps) for walk in walks) >= ENOUGH_STEPS:
            break
        walks.append(prober.play(at_random(seed), seed))
    return Rate.of(walk.outcome for walk in walks)
