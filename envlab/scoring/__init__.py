"""Scores of a policy, their intervals and comparisons, and the weaknesses in its episodes."""
