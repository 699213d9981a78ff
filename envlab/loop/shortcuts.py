"""How much of a task a stack gives away, found with no model."""

import random

from envlab.core.rate import Rate
from envlab.harness.game import Episode, begin, blamed, deterministic
from envlab.harness.stack import Stage
from envlab.rigger.probes import Prober, options_of, solution_of
from envlab.store import Proof

WALKS, FEWEST_WALKS, STEPS = 20, 5, 200  # past the fewest, walks end when they have taken STEPS


def given_away(prober: Prober, proof: Proof | None) -> tuple[int, int] | None:
    """Return by how many steps the Stages shorten the known solution, and its length."""
    stack, source = prober.stack, prober.source
    stages = [component for component in stack.components if isinstance(component, Stage)]
    if not stages or len(list(stack.walk())) > 1 or not (solution := solution_of(stack, source)):
        return None
    ways = [proof.actions] if proof else []
    if deterministic(stack, source):  # elsewhere a further proof can take minutes
        ways += [found[0].actions for found in [prober.prove([solution])] if found]
        with begin(Episode(stack, 0), source) as game:
            ways += filter(None, [game.top.active.env.solution_from_here()])
    left = min(map(len, ways), default=None)
    return None if left is None else (max(0, len(solution) - left), len(solution))


def random_wins(prober: Prober) -> Rate | None:
    """Return how often uniformly random actions win. Only a simulator is cheap enough to ask."""
    if not deterministic(prober.stack, prober.source):
        return None
    walks: list[Episode] = []
    for seed in range(WALKS):
        if seed >= FEWEST_WALKS and sum(len(walk.steps) for walk in walks) >= STEPS:
            break
        walks.append(episode := Episode(prober.stack, seed))
        with blamed(episode), begin(episode, prober.source, prober.max_steps) as game:
            rng = random.Random(seed)
            while not game.over:
                game.step(rng.choice(options_of(game)))
            game.finish()
    return Rate.of(walk.outcome for walk in walks)
