"""Learning from stacks, by skills or by weights, and the comparison on held-out tasks."""
